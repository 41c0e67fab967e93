package remedy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/steps"
	"github.com/requorum/requorum/snapshot"
)

// rebuild makes a new cluster from one survivor's disk, and has the other members join it.
var rebuild = remedy{applies: func(*Plan) bool { return true }, plan: (*Plan).planRebuild}

func (p *Plan) planRebuild() {
	survivor := p.chooseSurvivor()
	if survivor == nil {
		return
	}
	p.newRun(journal.Rebuild).AnySurvivor = p.request.Survivor == ""
	restoreFrom(p.Diagnosis, survivor, p.Run)
	p.Run.Losses = p.LossesFrom(survivor)
	p.rebuildOn(survivor, p.Belongs)
	p.warnOfDoubts(survivor)
	p.warnOfUnseenLogs(survivor)
	p.warnOfOldTails()
	p.checkAbsent(cluster.Where(p.Members, p.couldVote))
	p.preflight(survivor)
}

func restoreFrom(d *cluster.Diagnosis, survivor *cluster.Member, run *journal.Run) {
	run.ServerVersion = cmp.Or(survivor.Server.Version, survivor.EtcdVersion())
	run.CheckedAgainst = d.AgreeingDisks(survivor)
}

// rebuildOn gives each host its part in a new cluster that starts on survivor.
func (p *Plan) rebuildOn(survivor *cluster.Member, joins func(*cluster.Member) bool) {
	p.Run.Hosts = []journal.Host{p.host(survivor, journal.Survivor)}
	p.Distro.Begin(&p.Plan)
	for _, m := range p.Members {
		switch {
		case m == survivor:
		case p.State(m) == cluster.StateNeverStarted:
			p.warnOfNeverStarted(m)
		case joins(m):
			p.Run.Hosts = append(p.Run.Hosts, p.host(m, journal.Joiner))
		case m.Etcd() != nil && p.HistoryOf(m) != nil:
			p.Run.Hosts = append(p.Run.Hosts, p.host(m, journal.Retired))
			p.Warn("%s holds data but is not a member. It will be fenced, and stay so.", m.Name)
		}
	}
	steps.AddRenewal(&p.Plan)
	steps.AddProvisions(&p.Plan)
	if p.Run.Backup != nil {
		p.AddAbout(steps.StageBackup, survivor.Name)
	}
	steps.AddFence(&p.Plan, journal.Host.Touched)
	p.Add(steps.Rank)
	if s := p.Run.Salvage; s != nil {
		p.AddAbout(steps.Salvage, strings.Join(slices.Sorted(slices.Values(s.Sources)), ", "))
	}
	addRestoreAndJoins(&p.Plan)
	// etcd refuses an old auth token at once only if the new log starts above the old log, whose end only a disk knows.
	if backup := p.Cluster.Backup; backup != nil && backup.Disk.AuthEnabled && len(p.Contenders()) == 0 {
		p.Warn("Restart the clients that log in to etcd with a password. Their old tokens may make their requests hang.")
	}
}

// addRestoreAndJoins adds the steps that depend on which host is the survivor.
func addRestoreAndJoins(p *engine.Plan) {
	run, survivor := p.Run, p.Run.Survivor()
	if step := p.AddAbout(steps.Restore, survivor); run.Backup != nil {
		step.Text = "restore the backup on " + survivor + " as a new cluster of one"
	} else if run.Salvage != nil {
		step.Text = "restore that file on " + survivor + " as a new cluster of one"
	}
	steps.AddMove(p)
	steps.AddSetAside(p)
	p.AddAbout(steps.Install, survivor)
	p.AddFor(steps.StartMember, survivor)
	// Where no control plane waits for the proof, the first joiner catches up while the keys are read.
	if run.IsKubernetes() || !run.Any(journal.Host.Joins) {
		steps.AddProof(p)
	}
	steps.AddControlPlane(p, *run.Host(survivor))
	p.Distro.AddSteps(p, engine.AfterFirstMember)
	steps.AddJoins(p)
	if !run.RestoresFile() {
		p.AddAbout(steps.Snapshot, survivor)
	}
	steps.AddVerify(p)
}

func (p *Plan) warnOfNeverStarted(m *cluster.Member) {
	p.Warn("The member at %s was added and never started, so it is dropped.", strings.Join(m.PeerURLs, ","))
}

// bestSurvivor has the best log. Among equal logs, a member with no damage that has not just failed comes first.
func (p *Plan) bestSurvivor() *cluster.Member {
	best := p.Main.Best()
	for _, m := range p.Main.Members {
		whole := m.Intact() && m.Disk().HasData && !cluster.Lacks(m.Disk(), best.Disk()) && p.workable(m)
		if whole && !p.After.Blames(m) && p.State(m) != cluster.StateDiverged {
			return m
		}
	}
	return best
}

func (p *Plan) chooseSurvivor() *cluster.Member {
	survivor := p.chosen()
	switch {
	case survivor == nil && p.Main != nil && len(p.Contenders()) < 2:
		survivor = p.bestSurvivor()
	case survivor == nil:
		p.Refuse("%s Name the disk to keep with --survivor, or go back with \"requorum undo\".", p.Summary)
		return nil
	}
	switch {
	case survivor.Access != cluster.Reached:
		p.Refuse("The survivor %s cannot be read: %s", survivor.Name, survivor.AccessError)
	case !survivor.Readable() || !survivor.Disk().HasData:
		p.offer(withSurvivor(""), "%s has no usable data, so it cannot be the survivor. "+
			"Choose another, or leave the choice to requorum.", survivor.Name)
		p.describeDamage()
	case p.Main.NewlyFounded:
		p.Refuse("%s was probably wiped and has founded a new cluster, so it cannot be the survivor. "+
			"Give --survivor a host that has the real data, and name it with --host.", survivor.Name)
	case !p.workable(survivor):
		p.Refuse("%s has the data to recover but no etcd manifest or unit that can be used. "+
			"Put that back, or choose another --survivor. %s", survivor.Name, survivor.Host.ConfigError)
	default:
		return survivor
	}
	return nil
}

// couldVote reports whether a host might form a quorum with other old members, or hold data that the
// operator has pointed to.
func (p *Plan) couldVote(m *cluster.Member) bool {
	votersOf := func(h *cluster.History) []snapshot.Member { return cluster.Voters(h.MemberList()) }
	ofTheLaterRun := p.Main.SucceededBy != nil && slices.Contains(p.Awaited, m)
	return m.Named || m.Alive() || p.IsVoter(m) || p.ListedByContender(m, votersOf) || ofTheLaterRun
}

// NothingServes reports whether the run makes a new cluster, and no client can be using that or the old one.
func (p *Plan) NothingServes() bool {
	return p.Run.Restores() && !slices.ContainsFunc(p.Members, func(m *cluster.Member) bool {
		return m.Server.Quorate || p.State(m) == cluster.StateUnasked
	})
}

// Rehearse lists what would refuse a rebuild from this member, were the others to lose their data now.
func Rehearse(c *cluster.Facts, survivor *cluster.Member) (problems []string) {
	p := newPlan(c, survivor.Name, Request{Survivor: survivor.Name})
	p.planRebuild()
	return p.Problems
}
