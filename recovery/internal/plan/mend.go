package plan

import (
	"slices"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// mend plans the remedies that need no restore: start a stopped majority if
// there is one, then replace each broken member of a cluster that has its quorum.
func (p *Plan) mend(remedy journal.Remedy) {
	p.Run = p.newRun(remedy)
	var replaced []*facts.Member
	for _, m := range facts.Where(p.Members, p.belongs) {
		role := p.mendingRole(m, remedy)
		host := p.host(m, role)
		if role == journal.Joiner {
			entry, _ := p.entry(m)
			host.FormerID = entry.ID
			replaced = append(replaced, m)
		}
		if remedy == journal.Replace && servesThroughOthers(m) {
			host.ControlPlane = false
		}
		p.Run.Hosts = append(p.Run.Hosts, host)
	}
	if !p.worthMending(replaced) {
		p.Run = nil
		if run, name := p.interruptedJoin(); run != nil {
			p.refuse("Run %s has not started the control plane on %s. Finish it with \"requorum member add %[2]s\".", run.ID, name)
		}
		p.checkAbsent(p.inState(StateDiverged))
		p.checkAlarms()
		return
	}
	if p.request.SingleNode {
		p.refuse("The cluster still has its quorum, so it is not rebuilt, and --single-node does not apply. Drop that flag.")
	}
	p.Run.Steps = p.mendSteps()
	if m := p.Cluster.Named(p.request.Survivor); slices.Contains(replaced, m) {
		p.refuse("The cluster has its quorum without %s, so that member would be replaced, not kept. Drop --survivor; or, to rebuild from its data, stop etcd on the others first.", m.Name)
	}
	p.Run.Losses = p.lossesReplacing(replaced)
	p.warnOfOldTails()
	for _, m := range p.inState(StateLearner) {
		p.refuse("%s is a learner, and only one member can join at a time. Promote or remove it first.", m.Name)
	}
	// etcd adds no member while a voter is down, so one that cannot be reached must go too.
	p.checkAbsent(facts.Where(replaced, func(m *facts.Member) bool { return p.isVoter(m) || m.Alive() || p.declaredDead(m) }))
	p.checkAlarms()
	p.preflight(p.Main.Best())
}

// servesThroughOthers reports whether a host's API server has other endpoints, and so goes on serving while its neighbour is replaced.
func servesThroughOthers(m *facts.Member) bool {
	return m.APIServer() != nil && len(m.APIServer().EtcdServers) > 1 && !m.Host.Fenced
}

func (p *Plan) mendingRole(m *facts.Member, remedy journal.Remedy) journal.Role {
	switch state := p.State(m); {
	case state == StateHealthy || state == StateLearner:
		return journal.Untouched
	case remedy != journal.Start || !p.isVoter(m):
		return journal.Joiner
	// After a long outage its API server sits in a crash back-off, which only a fence clears.
	case state == StateNoQuorum && m.APIServer() == nil:
		return journal.Untouched
	case state == StateNoQuorum || state == StateStopped || state == StateFenced:
		return journal.Restarted
	case m.Etcd() == nil && !p.declaredDead(m) && !p.anyJoinable():
		// Starting a majority is safe whatever this host is doing, so it need not hold that up.
		return journal.Unseen
	}
	return journal.Joiner
}

// anyJoinable reports whether a broken member's host can be worked on, other than by starting it.
func (p *Plan) anyJoinable() bool {
	return slices.ContainsFunc(p.Broken(), func(m *facts.Member) bool {
		intact := p.isVoter(m) && slices.Contains([]State{StateNoQuorum, StateStopped, StateFenced}, p.State(m))
		return p.workable(m) && !intact
	})
}

// worthMending reports whether the run would change anything.
func (p *Plan) worthMending(replaced []*facts.Member) bool {
	return p.Run.Remedy == journal.Start || slices.ContainsFunc(replaced, func(m *facts.Member) bool {
		_, listed := p.entry(m)
		return (p.workable(m) || p.joinsByKubeadm(m)) && (listed || !p.request.SingleNode) || listed && p.declaredDead(m)
	})
}

func (p *Plan) checkAlarms() {
	if slices.Contains(p.alarms(), "NOSPACE") {
		p.refuse("The cluster has its quorum but its database has reached the quota. Compact and defragment it, or raise quota-backend-bytes; then run \"etcdctl alarm disarm\".")
	}
	if slices.Contains(p.alarms(), "CORRUPT") {
		p.refuse("etcd's CORRUPT alarm is raised, and blocks writes. \"etcdctl alarm list\" names the member: stop it, run \"etcdctl alarm disarm\", and run this command again to replace it.")
	}
}
