package plan

import (
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// newRun starts a run's journal with what it inherits from the runs before it.
func (p *Plan) newRun(remedy journal.Remedy) *journal.Run {
	run := &journal.Run{
		Number: 1, State: journal.Running, Remedy: remedy, SingleNode: p.request.SingleNode,
		ClusterID: p.Main.Best().Disk().ClusterID, KubernetesUID: p.Main.Best().Disk().KubernetesUID,
		HighestRevision: HighestRevision(p.Cluster),
	}
	for _, earlier := range p.Cluster.Runs {
		run.Number = max(run.Number, earlier.Number+1)
	}
	if last := p.Cluster.Runs.Current(); last != nil && last.Guard != nil && !last.Guard.Restored {
		run.Guard = new(*last.Guard)
	}
	return run
}

// HighestRevision bounds the revisions on every disk, server and journal.
func HighestRevision(c *facts.Cluster) (highest int64) {
	for _, m := range c.Members {
		highest = max(highest, m.Disk().RevisionBound, m.Server.Revision)
	}
	for _, run := range c.Runs {
		highest = max(highest, run.HighestRevision)
		if run.Restored != nil {
			highest = max(highest, run.Restored.Revision)
		}
	}
	return highest
}

func (p *Plan) host(m *facts.Member, role journal.Role) journal.Host {
	host := journal.Host{Name: m.Name, PeerURLs: m.PeerURLs, Address: m.Destination.Address, Selector: m.Destination.Selector, Role: role}
	// A control plane whose objects are not in this etcd is not ours to stop.
	host.ControlPlane = len(m.Host.Config.ControlPlane) > 0 && p.Run.KubernetesUID != ""
	host.Absent = m.Etcd() == nil
	switch {
	case role == journal.Unseen:
		host.LeftOut = Absence(m)
	case role != journal.Joiner:
	case m.Access != facts.Reached:
		host.LeftOut = "it could not be reached, so it is not fenced"
	case host.Absent:
		host.LeftOut = "it has no etcd manifest or unit"
	case p.request.SingleNode:
		host.LeftOut = journal.ByRequest
	}
	return host
}
