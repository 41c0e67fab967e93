package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/snapshot"
)

// LossesFrom lists the readable data that a rebuild from this survivor would not serve.
func (d *Diagnosis) LossesFrom(survivor *Member) (losses []journal.Loss) {
	add := func(kind journal.LossKind, m *Member, format string, args ...any) {
		losses = append(losses, journal.Loss{Kind: kind, Member: m.Name, Text: fmt.Sprintf(format, args...)})
	}
	kept := survivor.Disk()
	if !survivor.Intact() {
		add(journal.Damage, survivor, "Only the intact part of %s's data is kept: %s",
			survivor.Name, strings.Join(kept.Damage, " "))
	}
	if run := d.Main.SucceededBy; run != nil {
		losses = append(losses, oldHistoryLoss(survivor, run))
	}
	if hasCorruptAlarm(survivor) {
		losses = append(losses, corruptAlarmLoss(survivor))
	}
	losses = slices.Concat(losses, V2Loss(survivor), d.LossesBesideTheDisks(d.Members))
	for _, m := range d.Members {
		disk, history := m.Disk(), d.HistoryOf(m)
		switch {
		case m == survivor:
		case disk.Unusable && disk.ClusterID == kept.ClusterID && (Lacks(kept, disk) || kept.Last.Before(disk.LogEnd)):
			add(journal.Damage, m, "The log on %s reaches entry %d, past %s's %d, but cannot be used: %s",
				m.Name, max(m.LogEnd().Index, disk.CommitIndex), survivor.Name, kept.Last.Index, strings.Join(disk.Damage, " "))
		case history == nil || !disk.HasData:
		case history != d.Main:
			if history.ReplacedBy == nil {
				losses = append(losses, otherHistoryLoss(m))
			}
		case Lacks(kept, disk):
			add(journal.PoorerLog, m,
				"%s has entries that %s lacks: its log reaches entry %d of term %d, against %d of term %d.",
				m.Name, survivor.Name, max(disk.Last.Index, disk.CommitIndex), disk.Last.Term, kept.Last.Index, kept.Last.Term)
		case Differ(m, survivor):
			add(journal.Diverged, m, "%s holds other data than %s, and that is given up.%s", m.Name, survivor.Name, exclusive(m))
		}
	}
	return losses
}

func oldHistoryLoss(m *Member, run *journal.Run) journal.Loss {
	return journal.Loss{Kind: journal.OldHistory, Member: m.Name, Text: fmt.Sprintf(
		"The data on %s is from before run %s, which rebuilt the cluster on %s. "+
			"Whatever was written there since then is not in it.", m.Name, run.ID, run.Survivor())}
}

func corruptAlarmLoss(m *Member) journal.Loss {
	return journal.Loss{Kind: journal.CorruptAlarm, Text: fmt.Sprintf(
		"etcd raised a CORRUPT alarm: the members' data differed, and the alarm does not tell whose is wrong. "+
			"The data on %s may be.", m.Name)}
}

func otherHistoryLoss(m *Member) journal.Loss {
	return journal.Loss{
		Kind: journal.OtherHistory, Member: m.Name, Text: fmt.Sprintf("The other history on %s, at revision %d, "+
			"is given up.%s", m.Name, m.Disk().Revision, exclusive(m)),
	}
}

func exclusive(m *Member) string {
	if m.Exclusive == "" {
		return ""
	}
	return "\n" + m.Exclusive
}

// OfAnotherHistory reports whether the member holds a contender other than the main history.
func (d *Diagnosis) OfAnotherHistory(m *Member) bool {
	h := d.HistoryOf(m)
	return h != nil && h != d.Main && m.Disk().HasData && h.ReplacedBy == nil
}

// ToCompare lists the members whose keys say what keeping the main history would lose: the best of each other history,
// and each that has diverged. kept is the member to compare them with.
func (d *Diagnosis) ToCompare(survivor string) (kept *Member, others []*Member) {
	if !d.Disputed() || d.Main == nil || d.Cluster.Backup != nil {
		return nil, nil
	}
	if kept = d.Cluster.Named(survivor); !d.Main.Holds(kept) {
		kept = d.LikeliestSurvivor()
	}
	return kept, Where(d.Members, func(m *Member) bool {
		if d.Main.Holds(m) {
			return Differ(m, kept)
		}
		return d.OfAnotherHistory(m) && m == d.HistoryOf(m).Best()
	})
}

// V2Loss is for any restore, as a snapshot holds only the keys of the v3 API.
func V2Loss(m *Member) []journal.Loss {
	if m.Disk().V2Keys == 0 {
		return nil
	}
	return []journal.Loss{{Kind: journal.V2Keys, Text: fmt.Sprintf(
		"%s has %d keys of etcd's old v2 API, which a restore does not keep. "+
			"To keep them, copy them out with etcd 3.5 or older.", m.Name, m.Disk().V2Keys)}}
}

// LossesBesideTheDisks lists data on these hosts that Disk does not describe.
func (d *Diagnosis) LossesBesideTheDisks(members []*Member) (losses []journal.Loss) {
	for _, m := range members {
		relation, _ := snapshot.Compare(m.Unused, *m.Disk())
		switch {
		case m.ServesUnreadData():
			losses = append(losses, journal.Loss{Kind: journal.Damage, Member: m.Name, Text: fmt.Sprintf(
				"etcd on %s holds data, at revision %d, that is in no file that could be read. "+
					"That is gone for good when it stops; save it first with \"requorum snapshot save --member %[1]s\".",
				m.Name, m.Server.Revision)})
		case m.Unused.HasData && relation != snapshot.Same:
			losses = append(losses, journal.Loss{Kind: journal.OtherHistory, Member: m.Name, Text: fmt.Sprintf(
				"Other data, at revision %d, was put in %s on %s while etcd ran. That is given up for what etcd serves.",
				m.Unused.Revision, m.Host.Dirs.Member, m.Name)})
		}
	}
	return losses
}

// Lacks reports whether kept is without entries that the other disk holds, or knows to be committed.
func Lacks(kept, other *snapshot.Disk) bool {
	return kept.Last.Before(other.Last) || kept.Last.Index < other.CommitIndex
}

// LossesReplacing lists the data on these members that the rest of the cluster does not have.
func (d *Diagnosis) LossesReplacing(replaced []*Member) (losses []journal.Loss) {
	kept := Where(d.Members, func(m *Member) bool {
		return d.IsVoter(m) && d.Main.Holds(m) && !slices.Contains(replaced, m)
	})
	for _, m := range replaced {
		// Every quorum has each committed entry, unless wiped hosts made it. A running member may just have been read later.
		ahead := !m.Alive() && m.Disk().ClusterID == d.Main.Best().Disk().ClusterID && len(kept) >= d.Main.Quorum() &&
			!slices.ContainsFunc(kept, func(k *Member) bool { return k.Disk().Last.Index >= m.Disk().CommitIndex })
		switch {
		case d.State(m) == StateDiverged:
			losses = append(losses, journal.Loss{
				Kind: journal.Diverged, Member: m.Name,
				Text: fmt.Sprintf("%s holds other data than the majority, and that is given up.%s", m.Name, exclusive(m)),
			})
		case d.OfAnotherHistory(m):
			losses = append(losses, otherHistoryLoss(m))
		case ahead && m.Disk().HasData:
			losses = append(losses, journal.Loss{Kind: journal.PoorerLog, Member: m.Name, Text: fmt.Sprintf(
				"%s has committed entries up to %d that %s lack, so those may have been wiped. "+
					"To keep the entries instead, stop etcd everywhere and give --survivor %s.",
				m.Name, m.Disk().CommitIndex, List(kept), m.Name)})
		}
	}
	return losses
}

// Comparable lists the members whose keys say what restoring the backup would lose: the best of each
// history that may be newer.
func (d *Diagnosis) Comparable() (members []*Member) {
	backup := d.Cluster.Backup
	for _, h := range d.Contenders() {
		best := h.Best()
		if i := slices.IndexFunc(h.Members, func(m *Member) bool { return m.Server.Quorate }); i >= 0 {
			best = h.Members[i]
		}
		related := slices.ContainsFunc(backup.Disk.Members, func(e snapshot.Member) bool {
			return e.ID == best.Disk().MemberID
		})
		mayBeNewer := h.Serving() || !related || best.Disk().RevisionBound > backup.Revision
		if mayBeNewer && !h.NewlyFounded {
			members = append(members, best)
		}
	}
	return members
}

// WrittenSince describes what clients have written to the cluster that a run restored, and counts the writes.
// The loss is nil if there were none, or an earlier undo was allowed to give them up.
func (c *Facts) WrittenSince(run *journal.Run) (*journal.Loss, int) {
	if run.Restored == nil || !run.MayHaveBegun(journal.StartMember) {
		return nil, 0
	}
	var writes int
	var reached, accounted int64 = 0, -1
	for _, m := range c.Members {
		if disk := m.Disk(); disk.Present && disk.ClusterID == run.Restored.ClusterID {
			writes, reached = max(writes, disk.Writes), max(reached, disk.Revision)
			if disk.WholeLog && m.Sound() {
				accounted = max(accounted, disk.RevisionBound)
			}
		}
	}
	switch {
	case writes > run.UndoneWrites:
		return &journal.Loss{
			Kind: journal.WrittenSince, Text: fmt.Sprintf("At least %d writes were made since run %s. "+
				"They are set aside with the newer data.", writes, run.ID),
		}, writes
	// A whole log proves nothing if its member fell behind.
	case accounted < reached:
		return &journal.Loss{
			Kind: journal.WrittenSince, Text: fmt.Sprintf("No readable log reaches back to run %s, "+
				"so writes may have been made since. They are set aside with the newer data.", run.ID),
		}, writes
	}
	return nil, writes
}
