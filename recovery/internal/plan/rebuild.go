package plan

import (
	"cmp"
	"fmt"
	"slices"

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
	p.Run.ServerVersion = cmp.Or(survivor.Server.Version, versionOn(survivor))
	p.Run.Losses = p.lossesFrom(survivor)
	p.rebuildOn(survivor, p.belongs)
	p.warnOfUnseenLogs(survivor)
	p.warnOfOldTails()
	p.checkAbsent(facts.Where(p.Members, p.couldVote))
	p.preflight(survivor)
}

// rebuildOn gives each host its part in a new cluster that starts on survivor.
func (p *Plan) rebuildOn(survivor *facts.Member, joins func(*facts.Member) bool) {
	p.Run.Hosts = []journal.Host{p.host(survivor, journal.Survivor)}
	for _, m := range p.Members {
		switch {
		case m == survivor:
		case joins(m):
			p.Run.Hosts = append(p.Run.Hosts, p.host(m, journal.Joiner))
		case m.Etcd() != nil && p.HistoryOf(m) != nil:
			p.Run.Hosts = append(p.Run.Hosts, p.host(m, journal.Retired))
			p.warn("%s holds data but is not a member. It will be fenced, and stay so.", m.Name)
		}
	}
	p.Run.Steps = p.rebuildSteps()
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
	case p.Main.newlyFounded:
		p.refuse("%s was probably wiped and has founded a new cluster, so it cannot be the survivor. Give --survivor a host that has the real data, and name it with --host.", survivor.Name)
	case !p.workable(survivor):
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

// Rerank judges the stopped logs, which are final. It fails if the run would now lose more than was approved.
func Rerank(run *journal.Run, stopped *facts.Cluster) error {
	d, check := Diagnose(stopped, run.Survivor()), (*Diagnosis).checkSurvivor
	if run.Backup != nil {
		check = (*Diagnosis).checkNothingNewer
	}
	if err := check(d, run); err != nil {
		return err
	}
	for i, host := range run.Hosts {
		if m := stopped.Of(host); m != nil {
			run.Hosts[i].Ranked = m.Disk().Last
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

func (d *Diagnosis) checkSurvivor(run *journal.Run) error {
	survivor := d.Cluster.Of(*run.Host(run.Survivor()))
	if survivor == nil || !readable(survivor) || !survivor.Disk().HasData {
		return fmt.Errorf("the data on %s is no longer usable", run.Survivor())
	}
	if loss := run.Unapproved(d.lossesFrom(survivor)); loss != nil {
		return fmt.Errorf("the disks changed before they were fenced, and this was not in the plan: %s", loss.Text)
	}
	return nil
}
