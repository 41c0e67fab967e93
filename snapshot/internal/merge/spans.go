package merge

import (
	"slices"
	"sort"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

// span is the places from one up to, and without, another.
type span struct{ from, to keyspace.Place }

// start returns the first place of a revision.
func start(revision int64) keyspace.Place { return keyspace.Place{Revision: revision} }

func (s span) empty() bool { return s.from.Compare(s.to) >= 0 }

// last returns the last revision that the span has a part of.
func (s span) last() int64 {
	if s.to.Sub == 0 {
		return s.to.Revision - 1
	}
	return s.to.Revision
}

func (s span) within(o span) span {
	return span{
		slices.MaxFunc([]keyspace.Place{s.from, o.from}, keyspace.Place.Compare),
		slices.MinFunc([]keyspace.Place{s.to, o.to}, keyspace.Place.Compare),
	}
}

// spans are in order, and do not touch.
type spans []span

func union(all []span) (joined spans) {
	all = slices.DeleteFunc(slices.Clone(all), span.empty)
	slices.SortFunc(all, func(a, b span) int { return a.from.Compare(b.from) })
	for _, s := range all {
		switch last := len(joined) - 1; {
		case last < 0 || s.from.Compare(joined[last].to) > 0:
			joined = append(joined, s)
		case s.to.Compare(joined[last].to) > 0:
			joined[last].to = s.to
		}
	}
	return joined
}

// gapsBefore returns what the spans leave out, between the first revision that can have a record and an end.
func (ss spans) gapsBefore(end keyspace.Place) (gaps spans) {
	from := start(2)
	for _, s := range slices.Concat(ss, spans{{end, end}}) {
		if gap := (span{from, s.from}).within(span{from, end}); !gap.empty() {
			gaps = append(gaps, gap)
		}
		if s.to.Compare(from) > 0 {
			from = s.to
		}
	}
	return gaps
}

// overlapping returns the spans that share a place with s.
func (ss spans) overlapping(s span) spans {
	first := sort.Search(len(ss), func(i int) bool { return ss[i].to.Compare(s.from) > 0 })
	end := sort.Search(len(ss), func(i int) bool { return ss[i].from.Compare(s.to) >= 0 })
	return ss[first:max(first, end)]
}

// lastUpTo returns the highest revision, up to this one, of which the spans have a part. It is 0 if there is none.
func (ss spans) lastUpTo(revision int64) int64 {
	before := ss.overlapping(span{to: start(revision + 1)})
	if len(before) == 0 {
		return 0
	}
	return min(revision, before[len(before)-1].last())
}
