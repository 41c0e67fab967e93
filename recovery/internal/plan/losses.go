package plan

import (
	"fmt"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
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
		case disk.Unusable && disk.ClusterID == kept.ClusterID && kept.Last.Before(disk.Last):
			add(journal.Damage, m, "The log on %s reaches entry %d, past %s's %d, but cannot be used: %s", m.Name, disk.Last.Index, survivor.Name, kept.Last.Index, strings.Join(disk.Damage, " "))
		case history == nil || !disk.HasData:
		case history != d.Main:
			if history.ReplacedBy == nil {
				add(journal.OtherHistory, m, "The other history on %s, at revision %d, is given up.", m.Name, disk.Revision)
			}
		case kept.Last.Before(disk.Last) || kept.Last.Index < disk.CommitIndex:
			add(journal.PoorerLog, m, "%s has entries that %s lacks: its log reaches entry %d of term %d, against %d of term %d.",
				m.Name, survivor.Name, max(disk.Last.Index, disk.CommitIndex), disk.Last.Term, kept.Last.Index, kept.Last.Term)
		case m.Server.Hash != "" && survivor.Server.Hash != "" && m.Server.Hash != survivor.Server.Hash:
			add(journal.Diverged, m, "%s serves other data than %s, and that is given up.", m.Name, survivor.Name)
		}
	}
	return losses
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
