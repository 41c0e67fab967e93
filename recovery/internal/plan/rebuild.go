package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/snapshot"
)

// rebuild plans a new cluster from one survivor's disk.
func (p *Plan) rebuild() {
	survivor := p.chooseSurvivor()
	if survivor == nil {
		return
	}
	p.Run = p.newRun(journal.Rebuild)
	p.Run.ServerVersion = cmp.Or(survivor.Server.Version, survivor.Host.Version)
	p.Run.Losses = p.lossesFrom(survivor)
	p.Run.Hosts = []journal.Host{p.host(survivor, journal.Survivor)}
	for _, m := range p.Members {
		switch {
		case m == survivor:
		case p.belongs(m):
			p.Run.Hosts = append(p.Run.Hosts, p.host(m, journal.Joiner))
		case m.Etcd() != nil && p.HistoryOf(m) != nil:
			p.Run.Hosts = append(p.Run.Hosts, p.host(m, journal.Retired))
			p.warn("%s holds data but is not a member. It will be fenced, and stay so.", m.Name)
		}
	}
	p.Run.Steps = rebuildSteps(p.Run)
	p.warnOfUnseenLogs(survivor)
	p.checkAbsent(facts.Where(p.Members, p.couldVote))
	p.preflight(survivor)
}

func (p *Plan) chooseSurvivor() *facts.Member {
	survivor := p.Cluster.Named(p.request.Survivor)
	switch {
	case survivor == nil && p.Main != nil && len(p.contenders()) < 2:
		survivor = p.Main.Best()
	case survivor == nil:
		p.refuse("%s Name the disk to keep with --survivor, or go back with \"requorum undo\".", p.Summary)
		return nil
	}
	switch {
	case survivor.Access != facts.Reached:
		p.refuse("The survivor %s cannot be read: %s", survivor.Name, survivor.AccessError)
	case !readable(survivor) || !survivor.Disk().HasData:
		p.refuse("%s has no usable data, so it cannot be the survivor. Choose another, or leave the choice to requorum.", survivor.Name)
		p.describeDamage()
	case survivor.Etcd() == nil:
		p.refuse("%s has the data to recover but no etcd manifest or unit that can be used. Put that back, or choose another --survivor. %s", survivor.Name, survivor.Host.ConfigError)
	default:
		return survivor
	}
	return nil
}

// couldVote reports whether a host might form a quorum with other old members, or hold data that the operator meant us to see.
func (p *Plan) couldVote(m *facts.Member) bool {
	votersOf := func(h *History) []snapshot.Member { return voters(h.Roster()) }
	return m.Named || m.Alive() || p.isVoter(m) || p.listedByContender(m, votersOf) || p.Main.ReplacedBy != nil && slices.Contains(p.awaited, m)
}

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

// Rerank judges the stopped logs, which are final. It fails if the run would now lose more than was approved.
func Rerank(run *journal.Run, stopped *facts.Cluster) error {
	survivor := stopped.Of(*run.Host(run.Survivor()))
	d := Diagnose(stopped, survivor.Name)
	if !readable(survivor) || !survivor.Disk().HasData {
		return fmt.Errorf("the data on %s is no longer usable", survivor.Name)
	}
	for _, loss := range d.lossesFrom(survivor) {
		if !slices.ContainsFunc(run.Losses, func(approved journal.Loss) bool { return approved.Kind == loss.Kind && approved.Member == loss.Member }) {
			return fmt.Errorf("the disks changed before they were fenced, and this was not in the plan: %s", loss.Text)
		}
	}
	run.HighestRevision = max(run.HighestRevision, HighestRevision(stopped))
	run.Replaced = nil
	for _, h := range d.Histories {
		if h.ReplacedBy == nil && h.HasData() {
			run.Replaced = append(run.Replaced, journal.Ancestor{ClusterID: h.Best().Disk().ClusterID, Last: h.Best().Disk().Last})
		}
	}
	return nil
}
