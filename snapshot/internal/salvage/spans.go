package salvage

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// chooseSpan takes the last part of the log that continues a database, or else the last of all.
func (c *combining) chooseSpan() {
	c.span = &raftlog.Span{}
	if len(c.log.Spans) > 0 {
		c.span = c.log.Spans[len(c.log.Spans)-1]
	}
	for _, span := range slices.Backward(c.log.Spans) {
		continues := func(db *image) bool { return db.Index() >= max(span.Base, 1) && db.Index() <= span.Last() }
		if slices.ContainsFunc(c.databases, continues) || c.founds(span) {
			c.span = span
			return
		}
	}
}

// founds reports whether a span starts from the empty database of a new cluster.
func (c *combining) founds(span *raftlog.Span) bool {
	return span.Base == 0 && span.Last() > 0 && c.log.RestoredAt == 0
}

// dropOverruledTail is for an old leader's log. Where a member has applied an entry of a later term than that log ends
// in, only the committed part of the log is sure to have taken effect.
func (c *combining) dropOverruledTail() {
	for _, db := range c.databases {
		for _, commit := range db.Commits {
			// A restore keeps the term of its source.
			if db.OfMember && commit.Whole() && commit.Index > c.log.RestoredAt {
				c.appliedTerm = max(c.appliedTerm, commit.Term)
			}
		}
	}
	if n := len(c.log.Spans); n > 0 && c.overruled(c.log) {
		c.log.Spans[n-1].Truncate(c.log.Commit)
	}
}

func (c *combining) overruled(log *raftlog.Log) bool {
	last := log.Spans[len(log.Spans)-1]
	return last.Last() > last.Base && last.Term(last.Last()) < c.appliedTerm
}

func (c *combining) highestIndex() uint64 {
	highest := max(c.log.Commit, c.log.Snapshot)
	for _, span := range c.log.Spans {
		highest = max(highest, span.Last())
	}
	return highest
}

// continuePastHoles adds the entries that lie behind unreadable ones. Each span costs a copy of the database.
func (c *combining) continuePastHoles(ctx context.Context) error {
	const maxSpans = 8
	later := slices.DeleteFunc(slices.Clone(c.log.Spans), func(span *raftlog.Span) bool {
		return span.Base < c.account.Last.Index || span.Last() == span.Base || span == c.span
	})
	for _, span := range later[max(0, len(later)-maxSpans):] {
		before, part := c.account, &image{path: filepath.Join(c.work, "part")}
		if err := os.Rename(c.path, part.path); err != nil {
			return err
		}
		if err := c.readImage(ctx, part, "the data so far"); err != nil {
			return err
		}
		c.databases, c.span, part.proven = []*image{part}, span, true
		records, err := c.merge(ctx, func(*image) bool { return true })
		if err == nil {
			err = c.fromPages(ctx, records)
		}
		if err != nil {
			return err
		}
		c.account.Method = fmt.Sprintf("%s Entries %d to %d follow a hole in the log.",
			before.Method, span.Base+1, span.Last())
		c.account.inherit(before)
	}
	return nil
}

// unreached has a sentence for each backup that is older than the log.
func (c *combining) unreached() (sentences []string) {
	for _, db := range c.databases {
		if !db.OfMember && !db.spare && db.Index() < c.span.Base {
			sentences = append(sentences, fmt.Sprintf("The log does not reach back to %s, which ends at entry %d: "+
				"the log starts at entry %d.", db.Name, db.Index(), c.span.Base+1))
		}
	}
	return sentences
}

// accountForLogEnd finds the signs that the members had more entries than could be read.
func (c *combining) accountForLogEnd() {
	if c.members == 0 {
		return
	}
	reached := c.account.Last.Index
	received := slices.ContainsFunc(c.databases, func(db *image) bool { return db.received && db.Index() == reached })
	reaches := func(l *raftlog.Log) bool {
		return len(l.Spans) > 0 && l.Spans[len(l.Spans)-1].Last() >= reached && l.Hidden == 0 && !c.overruled(l)
	}
	cut := slices.IndexFunc(c.logs, isCut)
	switch highest := c.highestIndex(); {
	case highest > reached:
		c.account.lostEnd("No log can be read past entry " + fmt.Sprint(reached, ". ") + lostEntries(reached+1, highest))
	case !slices.ContainsFunc(c.logs, reaches) && !received:
		c.account.lostEnd(fmt.Sprintf("No log can be read to its end, past entry %d.", reached))
	case cut < 0 || c.wholeLogsMeetEveryQuorum():
	case slices.ContainsFunc(c.logs, func(l *raftlog.Log) bool { return l.Hidden > 0 }):
		c.account.lostEnd("One log cannot be read to its end, and the others may have lagged.")
	case len(c.account.Damage) > 0:
		c.account.lostEnd("The log " + c.logs[cut].OddEnd + ".")
	default:
		c.account.warnf("The log %s. Any write after entry %d is missing.", c.logs[cut].OddEnd, reached)
	}
}

func isCut(log *raftlog.Log) bool { return log.Hidden > 0 || log.OddEnd != "" }

// wholeLogsMeetEveryQuorum reports whether each acknowledged write must be in a log that has its end.
func (c *combining) wholeLogsMeetEveryQuorum() bool {
	whole := map[uint64]bool{}
	for _, log := range c.logs {
		before, seen := whole[log.MemberID]
		whole[log.MemberID] = (before || !seen) && !isCut(log)
	}
	members := len(whole)
	if commit := firstWith(c.commitsByTrust(), "members"); commit != nil {
		members = max(members, len(commit.Buckets["members"].Pairs))
	}
	maps.DeleteFunc(whole, func(_ uint64, isWhole bool) bool { return !isWhole })
	return len(whole)+members/2+1 > members
}

// lastPosition is the end of the span, or of a member's database that has gone further.
func (c *combining) lastPosition() Position {
	last := Position{c.span.Term(c.span.Last()), c.span.Last()}
	for _, db := range c.databases {
		if db.OfMember || c.members == 0 {
			last.Index = max(last.Index, db.Index())
		}
	}
	return last
}
