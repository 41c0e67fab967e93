package recovery_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/testdata/etcdtest"
)

// sweep runs a test for each instant before and after each step of a real plan, so that a new step needs no listing here.
// The etcd release rotates through the points.
func sweep(t *testing.T, prepare func(*bed), dryRun command, test func(*bed, point)) {
	t.Parallel()
	probe := startBed(t, "3.6", 3)
	prepare(probe)
	steps := probe.run(dryRun, recovery.OutcomePlanned).Steps
	probe.Close()
	if len(steps) < 4 {
		t.Fatalf("the plan has only these steps: %v", steps)
	}
	for i, step := range steps {
		for j, p := range []point{before(step.ID), after(step.ID)} {
			t.Run(p.String(), func(t *testing.T) {
				b := newBed(t, etcdtest.Minors[(2*i+j)%len(etcdtest.Minors)], 3)
				test(b, p)
			})
		}
	}
}

var (
	planRecover = recoverWith(recovery.RecoverOptions{Consent: recovery.Consent{DryRun: true}})
	planUndo    = undoWith(recovery.Consent{DryRun: true, AcceptDataLoss: true})
)

// elsewhere makes the next command start from another host, as a second operator might.
func (b *bed) elsewhere() { b.target.Hosts = []string{"m3"} }

func TestKilledRebuildResumes(t *testing.T) {
	sweep(t, (*bed).disaster, planRecover, func(b *bed, p point) {
		b.disaster()
		b.kill(plainRecover, p)
		if b.Member("m1").Running() {
			b.write("m1", 3) // a resume that restored again would lose these
		}
		b.elsewhere()
		report := b.run(plainRecover, recovery.OutcomeRecovered)
		proved := slices.ContainsFunc(report.Verification, func(c recovery.Check) bool { return c.Name == "data" && c.Result == "passed" })
		if !report.Resumed || !proved {
			b.Errorf("the run was not resumed, or its data not proved: %+v", report)
		}
		b.checkServes("m1", "m2", "m3")
	})
}

func TestKilledRebuildUndoes(t *testing.T) {
	sweep(t, (*bed).disaster, planRecover, func(b *bed, p point) {
		b.disaster()
		checkUnchanged := b.unchanged(b.names()...)
		b.kill(plainRecover, p)
		b.elsewhere()
		b.run(plainUndo, recovery.OutcomeUndone)
		checkUnchanged()
	})
}

func TestKilledReplacementResumes(t *testing.T) {
	loseOne := func(b *bed) { b.wipe("m2") }
	sweep(t, loseOne, planRecover, func(b *bed, p point) {
		loseOne(b)
		b.kill(plainRecover, p)
		b.write("m1", 3)
		b.elsewhere()
		b.run(plainRecover, recovery.OutcomeRecovered)
		b.checkServes("m1", "m2", "m3")
	})
}

func recovered(b *bed) {
	b.disaster()
	b.run(plainRecover, recovery.OutcomeRecovered)
}

func TestKilledUndoUndoes(t *testing.T) {
	sweep(t, recovered, planUndo, func(b *bed, p point) {
		b.disaster()
		checkUnchanged := b.unchanged(b.names()...)
		b.run(plainRecover, recovery.OutcomeRecovered)
		b.write("m2", 3)
		b.kill(undoWith(acceptLoss), p)
		b.elsewhere()
		b.run(undoWith(acceptLoss), recovery.OutcomeUndone)
		checkUnchanged()
		b.run(plainUndo, recovery.OutcomeNothingToDo)
	})
}

func TestKilledUndoRecovers(t *testing.T) {
	sweep(t, recovered, planUndo, func(b *bed, p point) {
		recovered(b)
		original := maps.Clone(b.acknowledged)
		b.write("m2", 3)
		b.kill(undoWith(acceptLoss), p)
		b.elsewhere()
		// An undo that had moved nothing is called off. A later one is finished, and the old data recovered afresh.
		if report := b.run(plainRecover, recovery.OutcomeRecovered); !report.Resumed {
			if report.Restored.Revision < 2_000_000_000 {
				b.Errorf("the revision is %d, which clients of the undone cluster may have seen", report.Restored.Revision)
			}
			b.acknowledged = original
		}
		b.checkServes("m1", "m2", "m3")
	})
}
