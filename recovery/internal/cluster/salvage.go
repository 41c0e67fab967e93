package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/snapshot"
)

// Salvage is the result of a trial: what damaged disks, and perhaps a backup, give between them.
type Salvage struct {
	// Host has done the work, and Sources are the members whose files it had.
	Host     string
	Sources  []string
	LogsOnly bool

	// Error says why the trial gave nothing. BadInput says that the fault is in the sources, and not in a host.
	Error    string
	BadInput bool

	Account    snapshot.Account
	Disk       snapshot.Disk
	NeededKeys []string
	// LoginProblem says why --user does not fit the data.
	LoginProblem string
	// Later counts the writes that the logs hold past a revision at which the salvage was asked to end.
	Later int
}

// Salvaged reports whether a trial has given any data.
func (c *Facts) Salvaged() bool { return c.Salvage != nil && c.Salvage.Error == "" }

// LogEnd is as far as the member's log or its database goes, whether or not the two fit together.
func (m *Member) LogEnd() snapshot.Position {
	if disk := m.Disk(); disk.Last.Before(disk.LogEnd) {
		return disk.LogEnd
	}
	return m.Disk().Last
}

// RankedIn is where a run notes that the member's stopped log ends. A salvage needs no database to go with the log.
func (m *Member) RankedIn(run *journal.Run) journal.Position {
	if run.Salvage != nil {
		return journal.Position(m.Disk().LogEnd)
	}
	return journal.Position(m.Disk().Last)
}

// SalvageSources lists the disks of the history that is meant, damaged or not, with the longest log first. That history
// is the chosen member's, or else the main one, or else that of the damaged disks. ambiguous says that those are of
// several clusters.
func (d *Diagnosis) SalvageSources(chosen *Member) (sources []*Member, ambiguous bool) {
	damaged := Where(d.Cluster.Reached(), func(m *Member) bool { return m.Disk().Unusable })
	established := d.Main != nil && d.Main.HasData() && !d.Main.NewlyFounded
	var id uint64
	switch {
	case slices.Contains(damaged, chosen):
		id = chosen.Disk().ClusterID
	case established:
		id = d.Main.Best().Disk().ClusterID
	default:
		for _, m := range damaged {
			other := m.Disk().ClusterID
			ambiguous, id = ambiguous || id != 0 && other != 0 && other != id, cmp.Or(id, other)
		}
	}
	// A disk that has lost its log has no cluster ID, and the salvage tells by its records.
	sources = Where(damaged, func(m *Member) bool { return m.Disk().ClusterID == id || m.Disk().ClusterID == 0 })
	if established && (id == 0 || d.Main.Best().Disk().ClusterID == id) {
		sources = append(sources, Where(d.Main.Members, func(m *Member) bool { return m.Disk().HasData })...)
	}
	slices.SortStableFunc(sources, func(a, b *Member) int {
		return cmp.Or(TrueFirst(a == chosen, b == chosen),
			TrueFirst(b.LogEnd().Before(a.LogEnd()), a.LogEnd().Before(b.LogEnd())))
	})
	return sources, ambiguous
}

// LossesBesideSalvage lists the data that a salvage from these members would not serve, apart from what its own account
// says. last is the entry at which the salvaged data ends.
func (d *Diagnosis) LossesBesideSalvage(sources []*Member, last snapshot.Position) (losses []journal.Loss) {
	id := sources[0].Disk().ClusterID
	for _, m := range d.Members {
		h, disk := d.HistoryOf(m), m.Disk()
		switch {
		case slices.Contains(sources, m):
		case disk.Unusable && (disk.ClusterID != id || last.Before(m.LogEnd())):
			losses = append(losses, journal.Loss{Kind: journal.Damage, Member: m.Name, Text: fmt.Sprintf(
				"The damaged data on %s is not part of the salvage: %s", m.Name, strings.Join(disk.Damage, " "))})
		case h == nil || !disk.HasData || h.ReplacedBy != nil:
		case disk.ClusterID != id || h.NewlyFounded || last.Before(disk.Last):
			losses = append(losses, otherHistoryLoss(m))
		}
	}
	ended := func(a journal.Ancestor) bool { return a.ClusterID == id }
	if run := d.Cluster.Runs.InEffect(); run != nil && run.Did(journal.Install, "") &&
		slices.ContainsFunc(run.Replaced, ended) {
		losses = append(losses, oldHistoryLoss(sources[0], run))
	}
	if i := slices.IndexFunc(sources, hasCorruptAlarm); i >= 0 {
		losses = append(losses, corruptAlarmLoss(sources[i]))
	}
	return slices.Concat(losses, V2Loss(sources[0]), d.LossesBesideTheDisks(d.Members))
}
