package raftlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Join returns one log with the entries of several logs of one history, so that each fills the others' holes.
// It reads their files: close them, and not the result.
func Join(logs ...*Log) *Log {
	joined := &Log{}
	var spans []*Span
	for _, l := range logs {
		for _, s := range l.Spans {
			moved := &Span{Base: s.Base, BaseTerm: s.BaseTerm, positions: slices.Clone(s.positions)}
			for i := range moved.positions {
				moved.positions[i].segment += int32(len(joined.segments))
			}
			spans = append(spans, moved)
		}
		joined.segments = append(joined.segments, l.segments...)
		joined.ClusterID, joined.Commit = cmp.Or(joined.ClusterID, l.ClusterID), max(joined.Commit, l.Commit)
		joined.Snapshot, joined.RestoredAt = max(joined.Snapshot, l.Snapshot), max(joined.RestoredAt, l.RestoredAt)
		joined.Overwritten = max(joined.Overwritten, l.Overwritten)
	}
	for len(spans) > 0 {
		// By raft's rule for elections, this span's log has every committed entry that another has.
		best := *slices.MaxFunc(spans, func(a, b *Span) int {
			return cmp.Or(cmp.Compare(a.Term(a.Last()), b.Term(b.Last())), cmp.Compare(a.Last(), b.Last()))
		})
		for i := slices.IndexFunc(spans, best.follows); i >= 0; i = slices.IndexFunc(spans, best.follows) {
			earlier := spans[i]
			best.positions = slices.Concat(earlier.positions[:best.Base-earlier.Base], best.positions)
			best.Base, best.BaseTerm = earlier.Base, earlier.BaseTerm
		}
		joined.Spans = slices.Insert(joined.Spans, 0, &best)
		spans = slices.DeleteFunc(spans, func(s *Span) bool { return s.Base >= best.Base })
		for _, s := range spans {
			s.Truncate(best.Base)
		}
	}
	return joined
}

// follows reports whether another span has the entries just before this one's. Two logs that share an entry agree on
// all before it, and within one term there is one log.
func (s *Span) follows(earlier *Span) bool {
	if earlier.Base >= s.Base || earlier.Last() < s.Base {
		return false
	}
	before, first := earlier.Term(s.Base), s.Term(s.Base+1)
	return before == s.BaseTerm || first != 0 && (before == first || earlier.Term(s.Base+1) == first)
}

// At returns the entry with an index, which the span must hold.
func (l *Log) At(ctx context.Context, span *Span, index uint64) (entry Entry, _ error) {
	found := errors.New("found")
	err := l.Each(ctx, span, index-1, func(e Entry) error {
		entry, entry.Data = e, bytes.Clone(e.Data)
		return found
	})
	if errors.Is(err, found) {
		return entry, nil
	}
	return Entry{}, cmp.Or(err, fmt.Errorf("the log has no entry %d", index))
}

// Conflict returns a clause on why two logs cannot be of one history, or "".
func Conflict(ctx context.Context, a, b *Log) (string, error) {
	if a.ClusterID != 0 && b.ClusterID != 0 && a.ClusterID != b.ClusterID {
		return fmt.Sprintf("their cluster IDs are %x and %x", a.ClusterID, b.ClusterID), nil
	}
	for _, x := range a.Spans {
		for _, y := range b.Spans {
			if why, err := spanConflict(ctx, a, b, x, y); why != "" || err != nil {
				return why, err
			}
		}
	}
	return "", nil
}

func spanConflict(ctx context.Context, a, b *Log, x, y *Span) (string, error) {
	const entriesToCompare = 16
	base, last := max(x.Base, y.Base), min(x.Last(), y.Last())
	// A span that a fault has ended may hold entries that the unreadable part replaced.
	final := x == a.Spans[len(a.Spans)-1] && y == b.Spans[len(b.Spans)-1]
	if at := min(last, a.Commit, b.Commit); final && at > base && x.Term(at) != y.Term(at) {
		return fmt.Sprintf("they have committed entry %d in different terms", at), nil
	}
	for at, compared := last, 0; at > base && compared < entriesToCompare; at-- {
		if x.Term(at) != y.Term(at) {
			continue
		}
		first, errA := a.At(ctx, x, at)
		second, errB := b.At(ctx, y, at)
		if err := cmp.Or(errA, errB); err != nil {
			return "", err
		}
		// Each founding member encodes the first changes of membership for itself.
		if compared++; first.kind == 0 && !bytes.Equal(first.Data, second.Data) {
			return fmt.Sprintf("their logs hold different requests at entry %d of term %d", at, first.Term), nil
		}
	}
	return "", nil
}
