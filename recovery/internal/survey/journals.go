package survey

import (
	"fmt"
	"slices"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// mergeJournals sets the cluster's runs, and describes the copies that cannot be read.
func (s *Session) mergeJournals() (unreadable []string) {
	var copies []*journal.Run
	for _, m := range s.Cluster.Members {
		for id, content := range m.Host.Journals {
			run, err := journal.Decode(content)
			if err != nil {
				unreadable = append(unreadable, fmt.Sprintf("the journal of run %s on %s cannot be read: %v; use the release that wrote it, or copy the file from another host", id, m.Name, err))
			} else if !ofAnotherEtcd(run, m) {
				copies = append(copies, run)
			}
		}
	}
	s.Cluster.Runs = journal.Merge(copies)
	return unreadable
}

// ofAnotherEtcd recognises the run of a second cluster on the same hosts, such as the one for events, by its ports.
func ofAnotherEtcd(run *journal.Run, m *facts.Member) bool {
	return m.Etcd() != nil && !slices.ContainsFunc(run.Hosts, func(h journal.Host) bool { return sharePort(h.PeerURLs, m.PeerURLs) })
}
