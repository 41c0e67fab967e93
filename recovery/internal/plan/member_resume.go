package plan

import (
	"slices"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// resumeChange takes up an interrupted change whose joiner is still in the membership. Any other starts afresh.
func (p *changing) resumeChange() bool {
	entry, listed, serves := p.live(p.Joiner)
	if !listed || !serves && !entry.Learner {
		return false
	}
	for _, run := range slices.Backward(p.Cluster.Changes) {
		i := slices.IndexFunc(run.Hosts, func(h journal.Host) bool { return h.Role == journal.Joiner && p.Cluster.Of(h) == p.Joiner })
		if i < 0 {
			continue
		}
		if run.State != journal.Running || !p.sameLeaver(run) || run.ClusterID != p.Anchor.Disk().ClusterID || run.Hosts[i].Missing() || !run.Did(journal.SetAside, "") {
			return false
		}
		p.Run, p.Resumed = run.Clone(), true
		// Other members may have come and gone since.
		p.Run.Hosts = slices.DeleteFunc(p.Run.Hosts, inRole(journal.Untouched))
		p.addServingVoters()
		return true
	}
	return false
}

// sameLeaver reports whether finishing that run removes the member that is meant now, and no other.
func (p *changing) sameLeaver(run *journal.Run) bool {
	isLeaver := func(h journal.Host) bool { return p.Leaver != nil && p.Cluster.Of(h) == p.Leaver }
	others := run.Names(func(h journal.Host) bool { return run.Awaits(journal.Remove, h.Name) && !isLeaver(h) })
	switch {
	case len(others) > 0:
		return false
	case p.Leaver == p.Joiner:
		return run.Remedy == journal.MemberReplace
	}
	return p.Leaver == nil || p.takesPart(p.Leaver, run, inRole(journal.Retired))
}

// interruptedJoin finds a change that was killed after its joiner got a vote, and so left that host's control plane stopped.
func (d *Diagnosis) interruptedJoin() (*journal.Run, string) {
	seen := map[*facts.Member]bool{}
	recovery := d.Cluster.Runs.Current()
	for _, run := range slices.Backward(d.Cluster.Changes) {
		host := run.Hosts[0]
		m := d.Cluster.Of(host)
		current := m != nil && !seen[m] && (recovery == nil || recovery.Number < run.Number)
		if seen[m] = true; current && run.State == journal.Running && run.Awaits(journal.ControlPlane, host.Name) && run.Did(journal.SetAside, "") && d.State(m) == StateHealthy {
			return run, host.Name
		}
	}
	return nil, ""
}
