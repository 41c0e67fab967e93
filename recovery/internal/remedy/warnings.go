package remedy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

// listUnknownRuns is for a run with no readable journal that may have been cut short, with the best data set aside.
func (p *Plan) listUnknownRuns() {
	for _, id := range p.Cluster.UnreadableRuns {
		held := cluster.Where(p.Members, func(m *cluster.Member) bool {
			kept, known := m.Host.Traces[id]
			return known && kept == remote.RunUndoable && m.Host.Fenced && !m.Disk().HasData
		})
		if len(held) > 0 && p.Run.Restores() {
			p.Run.Losses = append(p.Run.Losses, journal.Loss{Kind: journal.UnknownRun, Text: fmt.Sprintf(
				"Run %s may have set newer data aside on %s, in /var/lib/requorum/runs/%[1]s/data or in .requorum beside the "+
					"data. To use that, move it back first.", id, cluster.List(held))})
		}
	}
}

// warnOfOldTails names old disks with entries that their rebuild never saw.
// A stored commit index can be stale, so these may have been acknowledged.
func (p *Plan) warnOfOldTails() {
	for _, m := range p.InState(cluster.StateOldHistory) {
		run := p.HistoryOf(m).ReplacedBy
		saw := func(a journal.Ancestor) bool {
			return a.ClusterID == m.Disk().ClusterID && !snapshot.Position(a.Last).Before(m.Disk().Last)
		}
		if !slices.ContainsFunc(run.Replaced, saw) {
			p.Warn("The old log on %s has last entries that run %s never saw. None is marked as committed. "+
				"They stay on its disk.", m.Name, run.ID)
		}
	}
}

const unseenLogsWarning = "The logs of %s cannot be read. They may have held last writes that never reached %s."

// warnOfUnseenLogs says where acknowledged writes could have been that no readable disk has.
func (p *Plan) warnOfUnseenLogs(survivor *cluster.Member) {
	for _, m := range p.InState(cluster.StateDamaged) {
		if m != survivor || m.Intact() {
			p.Warn("%s is damaged: %s", m.Name, strings.Join(m.Disk().Damage, " "))
		}
	}
	for _, note := range survivor.Disk().Notes {
		p.Warn("%s: %s", survivor.Name, note)
	}
	unseen := cluster.Where(p.Members, func(m *cluster.Member) bool {
		seen := p.Main.Holds(m) && m.Intact() && m.Disk().HasData
		return !seen && p.IsVoter(m) && p.State(m) != cluster.StateNeverStarted
	})
	// A write is acknowledged once a quorum has it, so it is lost only if a whole quorum is unseen.
	if len(unseen) >= p.Main.Quorum() {
		p.Warn(unseenLogsWarning, cluster.List(unseen), survivor.Name)
	}
}

// warnOfDoubts passes on what is uncertain about the disks that the cluster will run on.
func (p *Plan) warnOfDoubts(sources ...*cluster.Member) {
	for _, m := range sources {
		for _, doubt := range m.Disk().Doubts {
			p.Warn("%s: %s", m.Name, doubt)
		}
		if m.AuditError != "" {
			p.Warn("The disk of %s could not be checked in full: %s", m.Name, cluster.Sentence(m.AuditError))
		}
	}
}
