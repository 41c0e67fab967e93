package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Compare reports whether one history could be the other's past, and why.
// kindred says that the two are known to have begun as one cluster.
func Compare(a, b *History, kindred bool) (same bool, evidence string) {
	old, young := a, b
	if cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex), cmp.Compare(a.Commit, b.Commit)) > 0 {
		old, young = b, a
	}
	shared, conflict := matchMarks(old, young)
	both := func(check func(x, y *History) string) string { return cmp.Or(check(old, young), check(young, old)) }
	if why := cmp.Or(conflict, both(forced), termsConflict(old, young), both(membersConflict)); why != "" {
		return false, why
	}
	if shared > 0 && young.termAt(old.Commit) > 0 {
		return true, fmt.Sprintf("their logs hold the same request at entry %d, and agree wherever they overlap", shared)
	}
	why := both(keysConflict)
	if why == "" && shared == 0 && !kindred {
		why = both(clocksConflict)
	}
	if why != "" {
		return false, why
	}
	return true, "their logs overlap too little to match, but terms, members, revisions and oldest keys all fit one history"
}

// matchMarks applies raft's rule that one index and term mean one entry. It
// returns the last unique entry that both logs hold.
func matchMarks(a, b *History) (shared uint64, conflict string) {
	type position struct{ index, term uint64 }
	inA := map[position]Mark{}
	for _, m := range a.Marks {
		inA[position{m.Index, m.Term}] = m
	}
	for _, m := range b.Marks {
		switch other, ok := inA[position{m.Index, m.Term}]; {
		case ok && other.Hash != m.Hash:
			return 0, fmt.Sprintf("their logs hold different requests at entry %d of term %d", m.Index, m.Term)
		case ok && m.Unique:
			shared = max(shared, m.Index)
		}
	}
	return shared, ""
}

func (h *History) termAt(index uint64) uint64 {
	for _, t := range h.Terms {
		if t.First <= index && index <= t.Last {
			return t.Term
		}
	}
	return 0
}

// forced finds a log that went on past the point where x was cut off from it.
// Even an uncommitted tail counts: the old majority may have acknowledged it.
func forced(x, y *History) string {
	for _, f := range x.Forced {
		// The first index of y's terms may be a snapshot's, whose entry it never saw.
		if y.termAt(f.Index) > 0 && f.Index > y.Terms[0].First && !slices.Contains(y.Forced, f) {
			return fmt.Sprintf("one was started with --force-new-cluster, and at entry %d the other's log goes another way", f.Index)
		}
	}
	return ""
}

// termsConflict checks that the more up-to-date log holds all that the other
// has committed, and that terms never fall along the committed entries.
func termsConflict(old, young *History) string {
	if old.Commit > young.LastIndex {
		return fmt.Sprintf("one has committed entry %d by term %d, yet the other has only %d entries in term %d",
			old.Commit, old.LastTerm, young.LastIndex, young.LastTerm)
	}
	certain := max(old.Commit, young.Commit)
	for _, o := range old.Terms {
		for _, y := range young.Terms {
			if o.First > old.Commit || y.First > certain {
				continue
			}
			o.Last, y.Last = min(o.Last, old.Commit), min(y.Last, certain)
			early, late := o, y
			if o.Term > y.Term {
				early, late = y, o
			}
			if early.Term != late.Term && late.First <= early.Last {
				return fmt.Sprintf("entry %d is of term %d in one log, yet entry %d is of term %d in the other",
					late.First, late.Term, early.Last, early.Term)
			}
		}
	}
	return ""
}

// membersConflict relies on a removed ID never coming back.
func membersConflict(earlier, later *History) string {
	if earlier.Commit > later.Commit {
		return ""
	}
	for _, id := range earlier.Removed {
		if slices.Contains(later.Members, id) {
			return fmt.Sprintf("member %x was removed by entry %d in one, yet is a member at entry %d in the other", id, earlier.Commit, later.Commit)
		}
	}
	remembered := func(id uint64) bool { return slices.Contains(later.Members, id) || slices.Contains(later.Removed, id) }
	if len(earlier.Members) > 0 && len(later.Members) > 0 && len(later.Removed) < maxIDs && !slices.ContainsFunc(earlier.Members, remembered) {
		return "they have never had a member in common"
	}
	return ""
}

// keysConflict looks for a put in y's database that x's should have and has not.
func keysConflict(hx, hy *History) string {
	x, y := hx.Keys, hy.Keys
	if x == nil || y == nil || x.Applied == 0 || y.Applied == 0 {
		return ""
	}
	// An entry moves the revision up by one at most.
	if x.Applied <= y.Applied && (x.Revision > y.Revision || uint64(y.Revision-x.Revision) > y.Applied-x.Applied) {
		return fmt.Sprintf("one is at revision %d after entry %d, and the other at revision %d after entry %d",
			x.Revision, x.Applied, y.Revision, y.Applied)
	}
	for _, w := range y.Witnesses {
		has := func(revision int64) bool {
			return slices.ContainsFunc(x.Witnesses, func(o Witness) bool { return o.Revision == revision && o.Key == w.Key })
		}
		// What outlived y's compaction has outlived any earlier one.
		kept := w.Revision > x.CompactingTo || x.CompactingTo <= y.CompactedTo
		if (kept && w.Revision <= x.Through || has(w.Revision)) && !slices.Contains(x.Witnesses, w) {
			return fmt.Sprintf("their databases disagree on what was written at revision %d", w.Revision)
		}
		if w.Created > x.CompactingTo && w.Created <= x.Through && !has(w.Created) {
			return fmt.Sprintf("their databases disagree on what was created at revision %d", w.Created)
		}
	}
	return ""
}

// clocksConflict finds that the log with the lower indexes was written later.
func clocksConflict(earlier, later *History) string {
	// Concurrent requests reach the log a little out of order.
	const slackMillis = 100
	if len(later.Terms) == 0 || later.Founded || earlier.LastIndex >= later.Terms[0].First {
		return ""
	}
	founding, oldestLater := uint64(math.MaxUint64), uint64(math.MaxUint64)
	for _, prefix := range slices.Sorted(maps.Keys(earlier.Clocks)) {
		span := earlier.Clocks[prefix]
		founding = min(founding, span.From)
		if other, ok := later.Clocks[prefix]; ok && span.From > other.From+slackMillis {
			return fmt.Sprintf("the log that ends at entry %d was written after the one that starts at entry %d", earlier.LastIndex, later.Terms[0].First)
		}
	}
	for _, span := range later.Clocks {
		oldestLater = min(oldestLater, span.From)
	}
	if earlier.Founded && len(earlier.Clocks) > 0 && len(later.Clocks) > 0 && founding > oldestLater+slackMillis {
		return fmt.Sprintf("the one with %d entries was founded when the other was already running", earlier.LastIndex)
	}
	return ""
}
