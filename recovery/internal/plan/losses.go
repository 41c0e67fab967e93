package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/snapshot"
)

// lossesFrom lists the readable data that a rebuild from this survivor would not serve.
func (d *Diagnosis) lossesFrom(survivor *facts.Member) (losses []journal.Loss) {
	add := func(kind journal.LossKind, m *facts.Member, format string, args ...any) {
		losses = append(losses, journal.Loss{Kind: kind, Member: m.Name, Text: fmt.Sprintf(format, args...)})
	}
	kept := survivor.Disk()
	if !sound(survivor) {
		add(journal.Damage, survivor, "Only the intact part of %s's data is kept: %s", survivor.Name, strings.Join(kept.Damage, " "))
	}
	if run := d.Main.ReplacedBy; run != nil {
		add(journal.OldHistory, survivor, "The data on %s is from before run %s. Whatever was written since then is not in it.", survivor.Name, run.ID)
	}
	for _, m := range d.Members {
		disk, history := m.Disk(), d.HistoryOf(m)
		switch {
		case m == survivor:
		case disk.Unusable && disk.ClusterID == kept.ClusterID && lacks(kept, disk):
			add(journal.Damage, m, "The log on %s reaches entry %d, past %s's %d, but cannot be used: %s", m.Name, max(disk.Last.Index, disk.CommitIndex), survivor.Name, kept.Last.Index, strings.Join(disk.Damage, " "))
		case history == nil || !disk.HasData:
		case history != d.Main:
			if history.ReplacedBy == nil {
				losses = append(losses, otherHistoryLoss(m))
			}
		case lacks(kept, disk):
			add(journal.PoorerLog, m, "%s has entries that %s lacks: its log reaches entry %d of term %d, against %d of term %d.",
				m.Name, survivor.Name, max(disk.Last.Index, disk.CommitIndex), disk.Last.Term, kept.Last.Index, kept.Last.Term)
		case m.Server.Hash != "" && survivor.Server.Hash != "" && m.Server.Hash != survivor.Server.Hash:
			add(journal.Diverged, m, "%s serves other data than %s, and that is given up.", m.Name, survivor.Name)
		}
	}
	return losses
}

func otherHistoryLoss(m *facts.Member) journal.Loss {
	return journal.Loss{Kind: journal.OtherHistory, Member: m.Name, Text: fmt.Sprintf("The other history on %s, at revision %d, is given up.", m.Name, m.Disk().Revision)}
}

// lacks reports whether kept is without entries that the other disk holds, or knows to be committed.
func lacks(kept, other *snapshot.Disk) bool {
	return kept.Last.Before(other.Last) || kept.Last.Index < other.CommitIndex
}

// lossesReplacing lists the data on these members that the rest of the cluster does not have.
func (d *Diagnosis) lossesReplacing(replaced []*facts.Member) (losses []journal.Loss) {
	kept := facts.Where(d.Members, func(m *facts.Member) bool {
		return d.isVoter(m) && d.Main.holds(m) && !slices.Contains(replaced, m)
	})
	for _, m := range replaced {
		// Every quorum has each committed entry, unless wiped hosts made it. A running member may just have been read later.
		ahead := !m.Alive() && m.Disk().ClusterID == d.Main.Best().Disk().ClusterID && len(kept) >= d.Main.Quorum() &&
			!slices.ContainsFunc(kept, func(k *facts.Member) bool { return k.Disk().Last.Index >= m.Disk().CommitIndex })
		switch {
		case d.State(m) == StateDiverged:
			losses = append(losses, journal.Loss{Kind: journal.Diverged, Member: m.Name, Text: fmt.Sprintf("%s serves other data than the majority, and that is given up.", m.Name)})
		case ahead && m.Disk().HasData:
			losses = append(losses, journal.Loss{Kind: journal.PoorerLog, Member: m.Name, Text: fmt.Sprintf(
				"%s has committed entries up to %d that %s lack, so those may have been wiped. To keep the entries instead, stop etcd everywhere and give --survivor %s.", m.Name, m.Disk().CommitIndex, list(kept), m.Name)})
		}
	}
	return losses
}

// warnOfOldTails names old disks with entries that their rebuild never saw. A stored commit index can be stale, so these may have been acknowledged.
func (p *Plan) warnOfOldTails() {
	for _, m := range p.inState(StateOldHistory) {
		run := p.HistoryOf(m).ReplacedBy
		if !slices.ContainsFunc(run.Replaced, func(a journal.Ancestor) bool {
			return a.ClusterID == m.Disk().ClusterID && !a.Last.Before(m.Disk().Last)
		}) {
			p.warn("The old log on %s has last entries that run %s never saw. None is marked as committed. They stay on its disk.", m.Name, run.ID)
		}
	}
}

// warnOfUnseenLogs says where acknowledged writes could have been that no readable disk has.
func (p *Plan) warnOfUnseenLogs(survivor *facts.Member) {
	for _, m := range p.inState(StateDamaged) {
		if m != survivor {
			p.warn("%s is damaged: %s", m.Name, strings.Join(m.Disk().Damage, " "))
		}
	}
	for _, note := range survivor.Disk().Notes {
		p.warn("%s: %s", survivor.Name, note)
	}
	unseen := facts.Where(p.Members, func(m *facts.Member) bool {
		return p.isVoter(m) && (!p.Main.holds(m) || !sound(m) || !m.Disk().HasData)
	})
	// A write is acknowledged once a quorum has it, so it is lost only if a whole quorum is unseen.
	if len(unseen) >= p.Main.Quorum() {
		p.warn("The logs of %s cannot be read. They may have held last writes that never reached %s.", list(unseen), survivor.Name)
	}
}
