package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func TestWipedMemberIsNotPresent(t *testing.T) {
	t.Parallel()
	m, peer := etcdtest.NewMember(t, "3.6", "wiped", "--initial-cluster-state=existing"), etcdtest.NewMember(t, "3.6", "down")
	if examine(t, dirsOf(m)).Present {
		t.Error("a missing directory is present")
	}
	m.Start(etcdtest.Cluster{m, peer}.InitialClusterFlag())
	etcdtest.Eventually(t, "grow a database", func(context.Context) error {
		if info, err := os.Stat(dbOf(dirsOf(m))); err != nil || info.Size() < 1<<20 {
			return errors.Join(err, errors.New("no database yet"))
		}
		return nil
	})
	m.Kill()
	if disk := examine(t, dirsOf(m)); disk.Present {
		t.Errorf("a crash-looping member is present: %+v", disk)
	}
}

func TestMembership(t *testing.T) { eachMinor(t, testMembership) }

func testMembership(t *testing.T, minor string) {
	ctx := t.Context()
	cluster := etcdtest.NewCluster(t, minor, 2, "--snapshot-count=20", "--strict-reconfig-check=false")
	m, c := cluster[0], cluster[0].Client()
	agree := func(when string) {
		t.Helper()
		m.Wait()
		var want []snapshot.Member
		for _, m := range must(c.MemberList(ctx))(t).Members {
			want = append(want, snapshot.Member{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner})
		}
		if diff := cmp.Diff(want, examine(t, dirsOf(m)).Members, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-etcd +disk):\n%s", when, diff)
		}
	}
	agree("founded")
	absent := func() []string { return []string{etcdtest.NewMember(t, minor, "absent").PeerURL} }
	learner := must(c.MemberAddAsLearner(ctx, absent()))(t).Member
	_, tooMany := c.MemberAddAsLearner(ctx, absent())
	_, taken := c.MemberAdd(ctx, learner.PeerURLs)
	if tooMany == nil || taken == nil {
		t.Fatalf("etcd answered %v and %v", tooMany, taken)
	}
	agree("after refused changes")
	fill(t, c, "k", 30, 1)
	peerURLs := slices.Sorted(slices.Values(append(absent(), cluster[1].PeerURL)))
	must(c.MemberUpdate(ctx, examine(t, dirsOf(cluster[1])).MemberID, peerURLs))(t)
	agree("after a snapshot")
	must(c.MemberRemove(ctx, learner.ID))(t)
	agree("after a removal")

	// With two voters, the removal commits only once the removed member has logged it.
	removed := examine(t, dirsOf(cluster[1]))
	etcdtest.Eventually(t, "remove a voter", func(ctx context.Context) error {
		if _, err := c.MemberRemove(ctx, removed.MemberID); err != nil && !strings.Contains(err.Error(), "not found") {
			return err
		}
		return nil
	})
	cluster.Kill()
	if removed.Removed || !examine(t, dirsOf(cluster[1])).Removed || examine(t, dirsOf(m)).Removed {
		t.Error("the wrong disk says that it was removed")
	}
	if _, restored := restoreAndStart(t, minor, snapshot.Source{Dirs: dirsOf(cluster[1])}); restored.Salvage.Keys != 30 {
		t.Errorf("the removed member gave %+v", restored)
	}
}

func TestWritesAreCounted(t *testing.T) {
	t.Parallel()
	m := etcdtest.NewCluster(t, "3.6", 1)[0]
	c, ctx := m.Client(), t.Context()
	if disk := examine(t, dirsOf(m)); !disk.Present || disk.HasData || !disk.WholeLog || disk.Writes != 0 {
		t.Errorf("a new cluster: data %t, whole log %t, %d writes", disk.HasData, disk.WholeLog, disk.Writes)
	}
	own, lease := snapshot.ReservedPrefix+"probe", snapshot.ReservedLease()
	check(t, grant(ctx, c, lease, 60))
	must(c.Txn(ctx).Then(clientv3.OpPut(own, ""), clientv3.OpGet("k")).Commit())(t)
	must(c.Revoke(ctx, clientv3.LeaseID(lease)))(t)
	must(c.Compact(ctx, must(c.Delete(ctx, snapshot.ReservedPrefix, clientv3.WithPrefix()))(t).Header.Revision))(t)
	must(c.AlarmList(ctx))(t)
	if writes := examine(t, dirsOf(m)).Writes; writes != 0 {
		t.Errorf("%d of the tool's own writes were counted", writes)
	}
	must(c.Put(ctx, "k", ""))(t)
	must(c.Delete(ctx, own, clientv3.WithFromKey()))(t)
	must(c.Txn(ctx).Then(clientv3.OpPut(own, ""), clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpPut("k", "")}, nil)).Commit())(t)
	must(c.RoleAdd(ctx, "role"))(t)
	granted := must(c.Grant(ctx, 60))(t).ID
	if disk := examine(t, dirsOf(m)); disk.Writes != 5 || !disk.HasData {
		t.Errorf("%d writes, want 5; data %t; lease %x", disk.Writes, disk.HasData, granted)
	}
}

func namespace(uid string) string {
	message := []byte(uid)
	for _, field := range []protowire.Number{5, 1, 2} {
		message = protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), message)
	}
	return "k8s\x00" + string(message)
}

func TestKubernetesData(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.NewCluster(t, "3.6", 1)
	m := cluster[0]
	flushed(t, m)
	m.Kill()
	rewind := keepDatabase(t, dirsOf(m))
	cluster.Start()
	c := m.Client()
	for _, uid := range []string{"winner", "loser"} {
		const key = "/registry/namespaces/kube-system"
		must(c.Txn(t.Context()).If(clientv3.Compare(clientv3.ModRevision(key), "=", 0)).Then(clientv3.OpPut(key, namespace(uid))).Commit())(t)
	}
	if examine(t, dirsOf(m)).KubeadmConfig {
		t.Error("found kubeadm-config before it was written")
	}
	put(t, c, "/registry/configmaps/kube-system/kubeadm-config", "")
	put(t, c, "/registry/secrets/a", "k8s:enc:aescbc:v1:rotated:\x00:")
	put(t, c, "/registry/secrets/a", "k8s:enc:aescbc:v1:key1:\x00:")
	put(t, c, "/registry/secrets/b", "k8s:enc:kms:v2:vault:\xff")
	put(t, c, "/registry/secrets/c", "k8s:enc:secretbox:v1:deleted:x")
	must(c.Delete(t.Context(), "/registry/secrets/c", clientv3.WithPrefix()))(t)
	flushed(t, m)
	m.Kill()
	onlyDatabase := purged(t, dirsOf(m))
	rewind()

	for _, d := range []snapshot.Dirs{onlyDatabase, dirsOf(m)} {
		before := listing(t, d.Member)
		if disk := examine(t, d); disk.KubernetesUID != "winner" || !disk.KubeadmConfig {
			t.Errorf("UID %q, kubeadm %t", disk.KubernetesUID, disk.KubeadmConfig)
		}
		if got := must(snapshot.EncryptionKeys(t.Context(), d))(t); !slices.Equal(got, []string{"aescbc:key1", "kms:vault"}) {
			t.Errorf("encryption keys are %q", got)
		}
		if diff := cmp.Diff(before, listing(t, d.Member)); diff != "" {
			t.Errorf("reading changed the files:\n%s", diff)
		}
	}
}

func TestLargeDatabaseIsScannedOnlyAsFarAsNeeded(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.NewCluster(t, "3.6", 1)
	m, c := cluster[0], cluster[0].Client()
	put(t, c, "/registry/namespaces/kube-system", `{"metadata":{"uid":"in-json"}}`)
	fill(t, c, "/registry/pods/", 34, 1<<20)
	put(t, c, "/registry/configmaps/kube-system/kubeadm-config", "")
	fill(t, c, "/registry/more/", 8, 1<<16)
	revision := put(t, c, "/registry/spoiled", "")
	fill(t, c, "/registry/last/", 8, 1<<16)
	flushed(t, m)
	m.Kill()
	d := purged(t, dirsOf(m))
	editDatabase(t, d, func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte("key")).Put(mvcc.RevToBytes(mvcc.Revision{Main: revision}, mvcc.NewRevBytes()), []byte("garbage"))
	})
	if disk := examine(t, d); disk.KubernetesUID != "in-json" || !disk.KubeadmConfig || len(disk.Damage) > 0 {
		t.Errorf("UID %q, kubeadm %t, damage %q", disk.KubernetesUID, disk.KubeadmConfig, disk.Damage)
	}
	_, err := snapshot.Restore(t.Context(), snapshot.Source{Dirs: d, AcceptDamage: true}, scratchTarget(t))
	wantError(t, err, fmt.Sprintf("record of revision %d is malformed", revision))
}

func TestBusyMemberIsNotDamaged(t *testing.T) {
	t.Parallel()
	m := etcdtest.NewCluster(t, "3.6", 1, "--backend-batch-interval=1ms", "--snapshot-count=50", "--max-wals=1", "--max-snapshots=1")[0]
	c := m.Client()
	put(t, c, "secret", "k8s:enc:aesgcm:v1:key1:")
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for w := range 4 {
		writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				resp, err := c.Put(ctx, fmt.Sprint(w, "/", i%20), strings.Repeat("v", 1+i*i*7919%(w*60000+100)))
				if err == nil && i%25 == 0 {
					_, _ = c.Compact(ctx, resp.Header.Revision) // another writer may be ahead
				}
				if w == 0 && i%100 == 0 {
					_, _ = c.Defragment(ctx, m.ClientURL)
				}
			}
		})
	}
	first := examine(t, dirsOf(m))
	// Go on until the log has been cut into a second segment.
	for looks, last := 0, first; looks < 10 || filepath.Base(slices.Max(segmentsOf(t, dirsOf(m)))) < "0000000000000001"; looks++ {
		disk := examine(t, dirsOf(m))
		kinship, why := snapshot.Compare(first, disk)
		if len(disk.Damage) > 0 || disk.Last.Before(last.Last) || kinship != snapshot.Same || len(disk.Fingerprint) > 40<<10 {
			t.Fatalf("at %v after %v: damage %q; %s; a fingerprint of %d bytes", disk.Last, last.Last, disk.Damage, why, len(disk.Fingerprint))
		}
		if got := must(snapshot.EncryptionKeys(t.Context(), dirsOf(m)))(t); !slices.Equal(got, []string{"aesgcm:key1"}) {
			t.Fatalf("encryption keys are %q", got)
		}
		last = disk
	}
}

func TestDigest(t *testing.T) {
	sum := func(kvs ...*mvccpb.KeyValue) string {
		var d snapshot.Digest
		for _, kv := range kvs {
			d.Add(kv)
		}
		return fmt.Sprint(d.Sum())
	}
	k, v := []byte("k"), []byte("v")
	all := []*mvccpb.KeyValue{
		{Key: k}, {Key: v}, {Key: k, Value: v}, {Key: []byte("kv")},
		{Key: k, CreateRevision: 1}, {Key: k, ModRevision: 1}, {Key: k, Version: 1}, {Key: k, Lease: 1},
	}
	seen := map[string]bool{}
	for _, kv := range all {
		seen[sum(kv)] = true
	}
	forward := sum(all...)
	slices.Reverse(all)
	if backward := sum(append(all, &mvccpb.KeyValue{Key: []byte(snapshot.ReservedPrefix + "x")})...); len(seen) != len(all) || forward != backward {
		t.Errorf("%d digests for %d keys; %s forward and %s backward", len(seen), len(all), forward, backward)
	}
}
