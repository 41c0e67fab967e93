package recovery_test

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func (b *bed) checkRemedy(report recovery.Report, remedy, survivor string) {
	b.Helper()
	if report.Remedy != remedy || report.Survivor != survivor {
		b.Errorf("the remedy is %s from %q, want %s from %q", report.Remedy, report.Survivor, remedy, survivor)
	}
}

func TestRebuildLeavesASnapshotAndFailsOldWatches(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.run(plainRecover, recovery.OutcomeNothingToDo)
	old := b.clusterID("m1")
	b.wipe("m1", "m3")
	b.checkVerdict(recovery.QuorumLost)

	report := b.run(plainRecover, recovery.OutcomeRecovered)
	b.checkRemedy(report, "rebuild", "m2")
	b.checkServes("m1", "m2", "m3")
	if b.clusterID("m2") == old {
		t.Error("the cluster has its old ID")
	}
	b.with("m3", "a watch", func(ctx context.Context, client *clientv3.Client) error {
		if resp := <-client.Watch(ctx, testKeys, clientv3.WithPrefix(), clientv3.WithRev(report.Restored.SourceRevision+1)); !errors.Is(resp.Err(), rpctypes.ErrCompacted) {
			return errors.New("it did not fail as compacted")
		}
		return nil
	})
	restore := exec.Command(etcdtest.Binary(t, "3.6", "etcdutl"), "snapshot", "restore", report.Restored.Snapshot, "--data-dir", filepath.Join(t.TempDir(), "data"))
	if output, err := restore.CombinedOutput(); err != nil {
		t.Errorf("stock etcdutl cannot restore the snapshot: %v\n%s", err, output)
	}
	b.run(plainRecover, recovery.OutcomeNothingToDo)
}

func TestStoppedMajorityIsStartedNotRestored(t *testing.T) {
	b := newBed(t, "3.5", 3)
	old := b.clusterID("m1")
	b.Kill()
	b.wipe("m1")
	b.checkRemedy(b.run(plainRecover, recovery.OutcomeRecovered), "start", "")
	b.checkServes("m1", "m2", "m3")
	if b.clusterID("m1") != old {
		t.Error("the cluster has a new ID")
	}
	b.run(plainUndo, recovery.OutcomeRefused, "lost nothing")
}

// lagAndCrash leaves a cluster of five with two stopped disks, of which m1's lacks the last writes.
func lagAndCrash(t *testing.T) *bed {
	b := newBed(t, "3.7", 5)
	b.Member("m1").Stop()
	b.write("m2", 5)
	b.awaitInStep("m2")
	b.Kill()
	b.wipe("m3", "m4", "m5")
	return b
}

func TestPoorerLogNeedsConsent(t *testing.T) {
	b := lagAndCrash(t)
	checkUnchanged := b.unchanged(b.names()...)
	b.run(recoverWith(recovery.RecoverOptions{Survivor: "m1"}), recovery.OutcomeRefused, "m2 has entries that m1 lacks", "--accept-data-loss")
	b.run(recoverWith(recovery.RecoverOptions{Survivor: "m3", Consent: acceptLoss}), recovery.OutcomeRefused, "m3")
	b.run(recoverWith(recovery.RecoverOptions{Consent: recovery.Consent{Confirm: func(recovery.Report) error { return errors.New("no") }}}), recovery.OutcomeRefused)
	checkUnchanged()
	b.checkRemedy(b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered), "rebuild", "m2")
	b.checkServes("m2")
}

func TestSingleNodeGrowsOnlyByNamedHosts(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.disaster()
	b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered)
	b.checkServes("m1")
	b.run(plainRecover, recovery.OutcomeNothingToDo)
	b.target.Hosts = b.names()
	b.checkRemedy(b.run(plainRecover, recovery.OutcomeRecovered), "replace", "")
	b.checkServes("m1", "m2", "m3")
}

func TestDeadHostIsAddedWhenItComesBack(t *testing.T) {
	b := newBed(t, "3.5", 3)
	b.powerOff("m3")
	b.wipe("m2")
	b.run(plainRecover, recovery.OutcomeRefused, "--dead m3")
	dead := recoverWith(recovery.RecoverOptions{Consent: recovery.Consent{Dead: []string{"m3"}}})
	b.run(dead, recovery.OutcomeDegraded, "m3")
	b.checkServes("m1", "m2")
	b.run(dead, recovery.OutcomeDegraded, "m3")

	b.setFault(nil, "m3")
	b.must(b.Member("m3").Start())
	b.checkVerdict(recovery.Degraded)
	b.checkRemedy(b.run(plainRecover, recovery.OutcomeRecovered), "replace", "")
	b.checkServes("m1", "m2", "m3")
}

func TestRefusedLoginIsNotADeadHost(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.setFault(errors.New("the key was refused"), "m2")
	b.checkVerdict(recovery.Healthy)
	b.wipe("m3")
	b.Member("m1").Stop()
	checkUnchanged := b.unchanged("m1", "m3")
	b.run(recoverWith(recovery.RecoverOptions{Consent: recovery.Consent{Dead: []string{"m2"}}}), recovery.OutcomeRefused, "etcd is running on m2", "agent")
	checkUnchanged()
}

func TestAuthNeedsALoginBeforeAnythingStops(t *testing.T) {
	t.Parallel()
	for _, minor := range etcdtest.Minors {
		t.Run(minor, func(t *testing.T) {
			b := newBed(t, minor, 3, "bcrypt-cost: 4")
			b.with("m1", "auth", func(ctx context.Context, client *clientv3.Client) error {
				_, _ = client.UserAdd(ctx, "root", "open sesame") // a repeat finds that these exist
				_, _ = client.RoleAdd(ctx, "root")
				_, _ = client.UserGrantRole(ctx, "root", "root")
				_, err := client.AuthEnable(ctx)
				return err
			})
			b.login = []string{"root", "open sesame"}
			b.write("m1", 3)
			b.awaitInStep("m1")
			if summary := b.checkVerdict(recovery.Healthy).Summary; !strings.Contains(summary, "hashes could not be compared") {
				t.Errorf("with no login, the summary is %q", summary)
			}
			b.wipe("m2", "m3")

			b.run(plainRecover, recovery.OutcomeRefused, "--user")
			b.target.User, b.target.Password = "root", "guess"
			b.run(plainRecover, recovery.OutcomeRefused, "--user")
			b.target.Password = b.login[1]
			b.run(plainRecover, recovery.OutcomeRecovered)
			b.checkServes("m1", "m2", "m3")
		})
	}
}

func TestFullDatabaseTakesWritesAfterARebuild(t *testing.T) {
	b := newBed(t, "3.6", 3, "quota-backend-bytes: 4194304")
	b.fillWithOldRevisions()
	b.wipe("m2", "m3")
	b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered, "NOSPACE")
	b.write("m1", 1)
	b.checkServes("m1")
}

func TestEndpointsOfAnotherClusterAreRefused(t *testing.T) {
	b := newBed(t, "3.6", 1)
	other := startBed(t, "3.6", 1)
	b.target.Endpoints = []string{b.Member("m1").ClientURL}
	b.checkVerdict(recovery.Healthy)
	b.target.Endpoints = []string{other.Member("m1").ClientURL}
	if _, err := recovery.Status(t.Context(), b.target); !errors.Is(err, recovery.ErrUsage) {
		t.Errorf("the error is %v, want one of usage", err)
	}
}

func TestLearnerOrRemovedMemberCanBeTheSurvivor(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"learner", "removed"} {
		t.Run(kind, func(t *testing.T) {
			b := newBed(t, "3.6", 2)
			b.disaster()
			b.kill(plainRecover, before("promote:m2"))
			b.write("m1", 3)
			b.with("m2", "the last write", func(ctx context.Context, client *clientv3.Client) error {
				resp, err := client.Get(ctx, testKeys, clientv3.WithPrefix(), clientv3.WithSerializable(), clientv3.WithCountOnly())
				if err == nil && resp.Count < int64(len(b.acknowledged)) {
					return errors.New("it is behind")
				}
				return err
			})
			if kind == "removed" {
				b.run(plainRecover, recovery.OutcomeRecovered)
				b.with("m2", "its own removal", func(ctx context.Context, client *clientv3.Client) error {
					if !b.Member("m2").Running() {
						return nil
					}
					status, err := client.Status(ctx, b.Member("m2").ClientURL)
					if err == nil {
						_, err = client.MemberRemove(ctx, status.Header.MemberId)
					}
					return err
				})
			} else {
				b.awaitInStep("m1")
			}
			b.Kill()
			b.wipe("m1")
			b.target.Hosts = b.names()
			report := b.run(recoverWith(recovery.RecoverOptions{Consent: acceptLoss}), recovery.OutcomeRecovered)
			b.checkRemedy(report, "rebuild", "m2")
			b.checkServes("m1", "m2")
		})
	}
}
