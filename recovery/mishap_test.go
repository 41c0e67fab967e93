package recovery_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/requorum/requorum/recovery"
)

var (
	singleNode = recoverWith(recovery.RecoverOptions{SingleNode: true})
	cleanAll   = recovery.CleanOptions{Confirm: func([]recovery.PastRun) error { return nil }}
)

func TestJoinerThatCannotStartIsLeftOutAndAddedLater(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.disaster()
	b.setUnstartable("m2", true)
	b.target.Timeout = 20 * time.Second
	report := b.run(plainRecover, recovery.OutcomeDegraded, "The last lines from etcd on m2")
	if len(report.Missing) != 1 || report.Missing[0].Name != "m2" {
		t.Errorf("missing: %+v, want m2", report.Missing)
	}
	b.checkServes("m1", "m3")

	b.setUnstartable("m2", false)
	b.target.Timeout = 0
	b.run(plainRecover, recovery.OutcomeRecovered)
	b.checkServes("m1", "m2", "m3")
}

func TestHostLostAtTwoVotersIsRebuiltFromTheNewHistory(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.disaster()
	b.kill(plainRecover, before("admit:m3"))
	b.write("m2", 5)
	b.awaitInStep("m2")
	b.powerOff("m1")
	b.target.Hosts = []string{"m3"}
	b.run(plainRecover, recovery.OutcomeRefused, "m1")
	report := b.run(recoverWith(recovery.RecoverOptions{Consent: recovery.Consent{Dead: []string{"m1"}}}), recovery.OutcomeDegraded)
	b.checkRemedy(report, "rebuild", "m2")
	b.checkServes("m2", "m3")
}

func TestLearnerLostMidJoinIsRemovedOnResume(t *testing.T) {
	b := newBed(t, "3.5", 3)
	b.disaster()
	b.kill(plainRecover, before("start:m2"))
	b.powerOff("m2")
	b.write("m1", 3)
	b.run(plainRecover, recovery.OutcomeRefused, "--dead m2")
	b.run(recoverWith(recovery.RecoverOptions{Consent: recovery.Consent{Dead: []string{"m2"}}}), recovery.OutcomeDegraded)
	b.checkServes("m1", "m3")
}

func TestLossThatAppearsAfterThePlanAbortsTheRun(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.disaster()
	checkUnchanged := b.unchanged("m1")
	b.at(before("fence"), func() {
		b.must(errors.Join(b.Member("m2").Start(), b.Member("m3").Start()))
		b.awaitInStep("m2", "m3") // writes to the cluster that they have founded
	})
	if report := b.run(plainRecover, recovery.OutcomeFailed, "not in the plan"); report.State != "aborted" {
		t.Errorf("the run is %s, want aborted", report.State)
	}
	checkUnchanged()
	b.awaitInStep("m2", "m3")
	b.checkVerdict(recovery.Split)
}

func TestPlanThatWasOvertakenAtThePromptIsRefused(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.Kill()
	slowly := func(recovery.Report) error {
		readingTime := time.After(4 * time.Second)
		b.must(b.Start())
		b.awaitInStep(b.names()...)
		<-readingTime
		return nil
	}
	b.run(recoverWith(recovery.RecoverOptions{Survivor: "m1", Consent: recovery.Consent{Confirm: slowly, AcceptDataLoss: true}}), recovery.OutcomeRefused, "changed")
	b.checkServes("m1", "m2", "m3")
}

func TestSecondRunIsRefusedWhileTheFirstIsAlive(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.disaster()
	var second error
	b.at(after("fence"), func() {
		_, second = plainRecover(t.Context(), recovery.Target{Connector: b, Hosts: []string{"m2"}})
	})
	b.run(singleNode, recovery.OutcomeRecovered)
	if !errors.Is(second, recovery.ErrRefused) {
		t.Errorf("the second run ended with %v, want a refusal", second)
	}
}

func TestUndoIsCalledOffByAWriteAfterItsPlan(t *testing.T) {
	b := newBed(t, "3.6", 3)
	old := b.clusterID("m1")
	b.wipe("m2", "m3")
	b.run(singleNode, recovery.OutcomeRecovered)
	original := maps.Clone(b.acknowledged)

	b.at(before("fence"), func() { b.write("m1", 1) })
	b.run(plainUndo, recovery.OutcomeRefused, "--accept-data-loss")
	b.checkServes("m1")
	b.checkVerdict(recovery.Healthy)

	b.powerOff("m2")
	b.run(undoWith(acceptLoss), recovery.OutcomeRefused, "m2")
	b.setFault(nil, "m2")
	b.run(undoWith(acceptLoss), recovery.OutcomeUndone)
	if b.checkVerdict(recovery.QuorumLost).Members[0].Disk.ClusterID != fmt.Sprintf("%x", old) || !b.Member("m1").Running() || b.Member("m2").Running() {
		t.Error("m1 should run on its old data again, and m2 stay stopped")
	}
	b.acknowledged = original
	b.run(singleNode, recovery.OutcomeRecovered)
	b.checkServes("m1")
}

func TestCleanedRunCannotBeUndone(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.disaster()
	b.kill(singleNode, after("set-aside"))
	if _, err := recovery.CleanRuns(t.Context(), b.target, cleanAll); !errors.Is(err, recovery.ErrRefused) {
		t.Fatalf("cleaning an unfinished run gave %v, want a refusal", err)
	}
	report := b.run(singleNode, recovery.OutcomeRecovered)
	runs, err := recovery.Runs(t.Context(), b.target, report.Run)
	if b.must(err); len(runs) != 1 || len(runs[0].Kept) != 1 || runs[0].Kept[0].Bytes == 0 {
		t.Fatalf("the runs are %+v, want one that keeps data on m1", runs)
	}

	_, err = recovery.CleanRuns(t.Context(), b.target, cleanAll)
	b.must(err)
	for _, path := range runs[0].Kept[0].Paths {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s is still there", path)
		}
	}
	b.run(undoWith(acceptLoss), recovery.OutcomeRefused, "runs clean")
	b.checkServes("m1")
}

func TestRunOfAnotherClusterOnTheSameHostIsIgnored(t *testing.T) {
	b := newBed(t, "3.6", 2)
	b.disaster()
	b.kill(plainRecover, after("fence"))
	other := startBed(t, "3.6", 1)
	b.must(os.CopyFS(filepath.Join(other.Member("m1").Dir, "requorum"), os.DirFS(filepath.Join(b.Member("m1").Dir, "requorum"))))
	other.run(plainUndo, recovery.OutcomeNothingToDo)
	other.run(plainRecover, recovery.OutcomeNothingToDo)
}
