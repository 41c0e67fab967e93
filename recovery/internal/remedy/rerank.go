package remedy

import (
	"fmt"
	"slices"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// rerank judges the stopped logs, which are final. It fails if the run would now lose more than was approved.
func rerank(run *journal.Run, stopped *cluster.Facts) error {
	d, check := cluster.Diagnose(stopped, run.Survivor()), checkSurvivor
	if run.Backup != nil {
		check = checkNothingNewer
	} else if run.Salvage != nil {
		check = checkSalvageSources
	}
	turnToBetterLog(d, run)
	if err := check(d, run); err != nil {
		return err
	}
	for i, host := range run.Hosts {
		if m := stopped.Of(host); m != nil {
			run.Hosts[i].Ranked = m.RankedIn(run)
		}
	}
	run.HighestRevision = max(run.HighestRevision, stopped.HighestRevision())
	run.Replaced = nil
	for _, h := range d.Histories {
		if h.ReplacedBy == nil && h.HasData() {
			best := h.Best().Disk()
			run.Replaced = append(run.Replaced, journal.Ancestor{ClusterID: best.ClusterID, Last: journal.Position(best.Last)})
		}
	}
	return nil
}

func checkSurvivor(d *cluster.Diagnosis, run *journal.Run) error {
	survivor := d.Cluster.Of(*run.Host(run.Survivor()))
	if survivor == nil || !survivor.Readable() || !survivor.Disk().HasData {
		return fmt.Errorf("the data on %s is no longer usable", run.Survivor())
	}
	return requireApproved(run, d.LossesFrom(survivor))
}

func requireApproved(run *journal.Run, losses []journal.Loss) error {
	if loss := run.Unapproved(losses); loss != nil {
		return fmt.Errorf("the disks changed before they were fenced, and this was not in the plan: %s", loss.Text)
	}
	return nil
}

// turnToBetterLog makes a joiner the survivor if its log has overtaken the survivor's, as can happen in
// a serving cluster.
// The steps change in place, as the engine is in the middle of them.
func turnToBetterLog(d *cluster.Diagnosis, run *journal.Run) {
	old := d.Cluster.Of(*run.Host(run.Survivor()))
	if !run.AnySurvivor || !d.Main.Holds(old) {
		return
	}
	best := d.Main.Best()
	i := slices.IndexFunc(run.Hosts, func(h journal.Host) bool {
		return d.Cluster.Of(h) == best && h.Joins() && h.Touched()
	})
	if i < 0 || !cluster.Lacks(old.Disk(), best.Disk()) || !best.Intact() || cluster.Differ(old, best) {
		return
	}
	turned := run.Clone()
	turned.Hosts[0], turned.Hosts[i] = turned.Hosts[i], turned.Hosts[0]
	turned.Hosts[0].Role, turned.Hosts[i].Role = journal.Survivor, journal.Joiner
	turned.Steps = nil
	addRestoreAndJoins(&engine.Plan{Diagnosis: d, Distro: DistroOf(d.Cluster), Run: turned})
	next := slices.IndexFunc(run.Steps, func(s journal.Step) bool { return s.Action == journal.Restore })
	if len(turned.Steps) != len(run.Steps)-next {
		return
	}
	run.Hosts = turned.Hosts
	copy(run.Steps[next:], turned.Steps)
	restoreFrom(d, best, run)
	run.Warn(fmt.Sprintf("Once all were stopped, %s had a longer log than %s, so it is the survivor.",
		best.Name, old.Name))
}
