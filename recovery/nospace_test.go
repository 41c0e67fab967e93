package recovery_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/requorum/requorum/recovery"
)

const smallQuota = "quota-backend-bytes: 4194304"

// fill writes until etcd raises its NOSPACE alarm.
func (b *bed) fill(keyOf func(n int) string) {
	b.with("m1", "the NOSPACE alarm", func(ctx context.Context, client *clientv3.Client) error {
		for n := 0; ; n++ {
			key, value := keyOf(n), strings.Repeat("x", 100<<10)
			switch reply, err := client.Put(ctx, key, value); {
			case errors.Is(err, rpctypes.ErrNoSpace):
				return nil
			case err != nil:
				return err
			case strings.HasPrefix(key, testKeys):
				b.acknowledged[key] = write{value, reply.Header.Revision}
			}
		}
	})
}

func (b *bed) fillWithOldRevisions() { b.fill(func(int) string { return "/filler" }) }

// fillWithLiveKeys writes one key again and again at the end, as etcd may keep the write that it answers with NOSPACE.
func (b *bed) fillWithLiveKeys() {
	b.fill(func(n int) string {
		if n >= 34 {
			return "/filler"
		}
		return fmt.Sprint(testKeys, "large/", n)
	})
}

func (b *bed) checkTakesWritesAsBefore(clusterID uint64) {
	b.Helper()
	b.write("m1", 1)
	if b.checkServes(b.names()...); b.clusterID("m1") != clusterID {
		b.Error("the cluster has a new ID")
	}
}

func stepsOf(report recovery.Report, action string) (members []string) {
	for _, step := range report.Steps {
		if member, ok := strings.CutPrefix(step.ID, action+":"); ok {
			members = append(members, member)
		}
	}
	return members
}

func TestOldRevisionsAreDroppedToClearNoSpace(t *testing.T) {
	for _, minor := range []string{"3.5", "3.7"} {
		t.Run(minor, func(t *testing.T) {
			b := newBed(t, minor, 3, smallQuota)
			b.fillWithOldRevisions()
			id, status := b.clusterID("m1"), b.checkVerdict(recovery.Degraded)
			leader := status.Members[slices.IndexFunc(status.Members, func(m recovery.Member) bool { return m.Leader })].Name
			report := b.run(plainRecover, recovery.OutcomeRecovered)
			if order := stepsOf(report, "defragment"); len(order) != 3 || order[2] != leader || stepsOf(report, "raise-quota") != nil {
				t.Errorf("%s leads, and the steps are %+v", leader, report.Steps)
			}
			b.checkTakesWritesAsBefore(id)
		})
	}
}

func TestLiveKeysThatFillTheQuotaRaiseIt(t *testing.T) {
	b := newBed(t, "3.6", 3, smallQuota)
	b.fillWithLiveKeys()
	id := b.clusterID("m1")
	b.run(plainRecover, recovery.OutcomeRecovered, "live keys alone", testKeys+"large/", "34 keys")
	b.checkTakesWritesAsBefore(id)
	for _, m := range b.Members {
		if config, _ := os.ReadFile(m.ConfigFile()); strings.Contains(string(config), smallQuota) {
			t.Errorf("%s has its old quota", m.Name)
		}
	}
}

func TestNoSpaceIsCuredTogetherWithOtherTrouble(t *testing.T) {
	for name, trouble := range map[string]func(*bed){
		"a wiped member":    func(b *bed) { b.wipe("m3") },
		"a stopped cluster": func(b *bed) { b.Kill() },
		"a lost quorum":     func(b *bed) { b.Kill(); b.wipe("m2", "m3") },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, "3.6", 3, smallQuota)
			b.fillWithLiveKeys()
			b.checkVerdict(recovery.Degraded)
			trouble(b)
			b.run(plainRecover, recovery.OutcomeRecovered)
			b.write("m1", 1)
			b.checkServes(b.names()...)
		})
	}
}

func TestKilledCureOfNoSpaceResumes(t *testing.T) {
	for _, step := range []string{"defragment:m1", "defragment:m2", "raise-quota:m1", "raise-quota:m2", "clear-nospace", "verify"} {
		t.Run(step, func(t *testing.T) {
			b := newBed(t, "3.6", 2, smallQuota)
			b.fillWithLiveKeys()
			id := b.clusterID("m1")
			b.kill(plainRecover, before(step))
			if report := b.run(plainRecover, recovery.OutcomeRecovered); !report.Resumed {
				t.Error("a new run was begun")
			}
			b.checkTakesWritesAsBefore(id)
		})
	}
}
