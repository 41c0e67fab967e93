package plan

import (
	"slices"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// resumable reports whether a run can go on. It cannot once the cluster that it made has lost its own quorum for good.
func (p *Plan) resumable(run *journal.Run) bool {
	if run.Remedy != journal.Rebuild && p.request.Survivor != "" && p.Verdict == QuorumLost {
		return false // the operator has given up on the gentler remedy
	}
	i := slices.IndexFunc(p.Histories, func(h *History) bool { return h.HasData() && h.Best().Disk().ClusterID == run.ClusterID })
	if !run.Serving() || i < 0 {
		return true
	}
	history, intact := p.Histories[i], 0
	for _, entry := range voters(history.Roster()) {
		// An absent host that is not declared dead may yet come back, and resume asks for it.
		if m := p.Cluster.For(entry); m != nil && (history.holds(m) && sound(m) || m.Access != facts.Reached && !p.declaredDead(m)) {
			intact++
		}
	}
	return intact >= history.Quorum()
}

// resume checks that the hosts which the run still needs are there, and goes on without those declared dead.
func (p *Plan) resume(unfinished *journal.Run) {
	p.Run, p.Resumed = unfinished.Clone(), true
	if survivor := p.request.Survivor; survivor != "" && p.Run.Remedy == journal.Rebuild && survivor != p.Run.Survivor() {
		p.refuse("Run %s is unfinished, and its survivor is %s. Resume it without --survivor, or go back with \"requorum undo\" first.", p.Run.ID, p.Run.Survivor())
	}
	var absent []*facts.Member
	for _, host := range p.Run.Hosts {
		m := p.Cluster.Of(host)
		switch {
		case m == nil || host.Absent || host.Role == journal.Untouched && p.State(m) == StateHealthy:
		case m.Etcd() == nil && !p.expendable(host):
			p.refuse("Run %s cannot go on without %s: %s Bring it back, or go back with \"requorum undo --dead %s\".", p.Run.ID, host.Name, Absence(m), host.Name)
		case m.Etcd() == nil:
			p.goOnWithout(host, m)
			absent = append(absent, m)
		case p.request.SingleNode && p.Run.Remedy == journal.Rebuild && host.Role == journal.Joiner && !p.hasVote(m):
			p.Run.SingleNode = true
			p.Run.LeaveOut(host.Name, journal.ByRequest)
		}
	}
	p.checkAbsent(facts.Where(absent, func(m *facts.Member) bool {
		known := unfinished.Host(m.Name)
		return known == nil || !known.Missing() && known.Touched()
	}))
	if p.Run.Remedy == journal.Rebuild && p.Run.Did(journal.Install, "") {
		p.checkRestoredDataRemains()
	}
	for _, m := range p.Members {
		if m.CredentialProblem != "" {
			p.refuse("%s", m.CredentialProblem)
		}
	}
}

// expendable reports whether the run can end well without this host.
func (p *Plan) expendable(host journal.Host) bool {
	switch host.Role {
	case journal.Survivor:
		return p.Run.Serving() && len(p.votersIn(StateHealthy)) > 0
	case journal.Restarted:
		return p.Run.Serving()
	}
	return true
}

func (p *Plan) goOnWithout(host journal.Host, m *facts.Member) {
	p.Run.Disregard(host.Name)
	if !p.Run.MayHaveBegun(journal.Rank) && !p.Run.Serving() {
		p.warn("%s may not have been fenced before it was lost.", host.Name)
	}
	if host.Role != journal.Retired && !host.Missing() && p.State(m) != StateHealthy {
		p.Run.LeaveOut(host.Name, "it was lost during the run")
	}
}

func (p *Plan) hasVote(m *facts.Member) bool {
	return p.Main != nil && p.Main.Best().Disk().ClusterID == p.Run.ClusterID && p.Run.Serving() && p.isVoter(m)
}

func (p *Plan) checkRestoredDataRemains() {
	if p.Cluster.Find(func(m *facts.Member) bool { return readable(m) && m.Disk().ClusterID == p.Run.ClusterID }) == nil {
		p.refuse("The data that run %s restored is on no reachable disk. Go back to the old data with \"requorum undo --accept-data-loss\", then recover again.", p.Run.ID)
	}
}
