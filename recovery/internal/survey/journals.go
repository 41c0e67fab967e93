package survey

import (
	"fmt"
	"slices"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/remote"
)

// mergeJournals sets the cluster's runs, and describes the copies that cannot be read.
func (s *Session) mergeJournals() (unreadable []string) {
	var recoveries, changes []*journal.Run
	for _, m := range s.Cluster.Members {
		for id, content := range m.Host.Journals {
			run, err := journal.Decode(content)
			switch {
			case err != nil:
				unreadable = append(unreadable, fmt.Sprintf("the journal of run %s on %s cannot be read: %v; use the release that wrote it, or copy the file from another host", id, m.Name, err))
			case ofAnotherEtcd(run, m):
			case run.Remedy.OfMember():
				changes = append(changes, run)
			default:
				recoveries = append(recoveries, run)
			}
		}
	}
	s.Cluster.Runs, s.Cluster.Changes = journal.Merge(recoveries), journal.Merge(changes)
	for _, m := range s.Cluster.Reached() {
		for _, run := range s.Cluster.Runs {
			if _, known := m.Host.Traces[run.ID]; !known {
				m.Host.Traces[run.ID] = remote.TraceNone
			}
		}
	}
	s.reopenForStragglers()
	return unreadable
}

// reopenForStragglers makes an undo unfinished again when a host that it went without
// has come back. That host looks empty, while its real data is still set aside.
func (s *Session) reopenForStragglers() {
	run := s.Cluster.Runs.Last()
	if run == nil || run.State != journal.Undone {
		return
	}
	stragglers := run.Names(func(h journal.Host) bool {
		m := s.Cluster.Of(h)
		return h.Touched() && h.Role != journal.Newcomer && m != nil && m.Etcd() != nil && m.Host.Traces[run.ID] == remote.TraceHeld
	})
	if len(stragglers) == 0 {
		return
	}
	run.State, run.UndoSteps = journal.Undoing, nil
	for _, action := range []journal.Action{journal.Fence, journal.PutBack, journal.Release} {
		run.UndoSteps = append(run.UndoSteps, journal.Step{Action: action, Hosts: stragglers, Status: journal.Pending})
	}
}

// ofAnotherEtcd recognises the run of a second cluster on the same hosts, such as the one for events, by its ports.
func ofAnotherEtcd(run *journal.Run, m *facts.Member) bool {
	return m.Etcd() != nil && !slices.ContainsFunc(run.Hosts, func(h journal.Host) bool { return sharePort(h.PeerURLs, m.PeerURLs) })
}
