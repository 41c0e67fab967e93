package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func list(t testing.TB, src snapshot.Source) *snapshot.Listing {
	t.Helper()
	return must(snapshot.List(t.Context(), src))(t)
}

func listServer(t testing.TB, c *clientv3.Client) *snapshot.Listing {
	t.Helper()
	all := must(c.Get(t.Context(), "\x00", clientv3.WithFromKey()))(t)
	l := &snapshot.Listing{Revision: all.Header.Revision}
	for _, kv := range all.Kvs {
		l.Add(kv.Key, kv.Value, kv.ModRevision)
	}
	return l
}

func encoded(t testing.TB, l *snapshot.Listing) []byte {
	t.Helper()
	var buf bytes.Buffer
	if n := must(l.WriteTo(&buf))(t); n != int64(buf.Len()) {
		t.Errorf("wrote %d bytes, and says %d", buf.Len(), n)
	}
	return buf.Bytes()
}

func TestInspectAndDiffIncludeTheLog(t *testing.T) {
	t.Parallel()
	var old snapshot.Source
	var served *snapshot.Listing
	d := withTail(t, "3.6", func(m *etcdtest.Member) {
		c := m.Client()
		for key, value := range map[string]string{
			"/registry/pods/web/a":                 "1",
			"/registry/pods/web/b":                 "1",
			"/registry/minions/n1":                 "1",
			"/registry/secrets/web/s":              "k8s:enc:aescbc:v1:old:...",
			"/registry/example.com/widgets/shop/w": "1",
			"plain":                                "1",
		} {
			put(t, c, key, value)
		}
		old.File = m.Snapshot()
		must(c.Delete(t.Context(), "/registry/pods/web/a"))(t)
		put(t, c, "/registry/pods/web/b", "1")
		put(t, c, "/registry/secrets/web/s", "k8s:enc:aescbc:v1:new:...")
		put(t, c, "/registry/pods/shop/c", "")
		put(t, c, "plain", "2")
		put(t, c, snapshot.ReservedPrefix+"gate", "")
		check(t, grant(t.Context(), c, 7, 3600))
		check(t, grant(t.Context(), c, snapshot.ReservedLease(), 3600))
		served = listServer(t, c)
	})
	disk, before := snapshot.Source{Dirs: d, TempDir: t.TempDir()}, listing(t, d.Member)

	s := inspect(t, disk)
	if s.Revision != served.Revision || s.Keys != 7 || s.Leases != 1 || s.Hash != "" || !slices.Equal(s.EncryptionKeys, []string{"aescbc:new"}) {
		t.Errorf("%+v", s)
	}
	if diff := cmp.Diff(&snapshot.Objects{
		Total: 5, ClusterScoped: 1, ByNamespace: map[string]int64{"web": 2, "shop": 2},
		ByResource: map[string]int64{"pods": 2, "nodes": 1, "secrets": 1, "widgets.example.com": 1},
	}, s.Kubernetes); diff != "" {
		t.Error(diff)
	}

	now := must(snapshot.ReadListing(bytes.NewReader(encoded(t, list(t, disk)))))(t)
	if !bytes.Equal(encoded(t, now), encoded(t, served)) || now.Len() != 7 {
		t.Errorf("the disk and its server differ: %+v", snapshot.Diff(now, served))
	}
	got := snapshot.Diff(list(t, old), now)
	for i, k := range got.Keys {
		if (k.OldRevision == 0) != (k.Change == snapshot.Added) || (k.NewRevision == 0) != (k.Change == snapshot.Deleted) {
			t.Errorf("%+v", k)
		}
		got.Keys[i].OldRevision, got.Keys[i].NewRevision = 0, 0
	}
	if diff := cmp.Diff(snapshot.Difference{
		Counts: snapshot.Counts{Added: 1, Changed: 2, Deleted: 1},
		Resources: []snapshot.ResourceDifference{
			{Counts: snapshot.Counts{Changed: 1}},
			{Resource: "pods", Counts: snapshot.Counts{Added: 1, Deleted: 1}},
			{Resource: "secrets", Counts: snapshot.Counts{Changed: 1}},
		},
		Keys: []snapshot.KeyDifference{
			{Key: "/registry/pods/shop/c", Change: snapshot.Added, Resource: "pods", Namespace: "shop", Name: "c"},
			{Key: "/registry/pods/web/a", Change: snapshot.Deleted, Resource: "pods", Namespace: "web", Name: "a"},
			{Key: "/registry/secrets/web/s", Change: snapshot.Changed, Resource: "secrets", Namespace: "web", Name: "s"},
			{Key: "plain", Change: snapshot.Changed},
		},
	}, got); diff != "" {
		t.Error(diff)
	}

	values := must(snapshot.Values(t.Context(), disk, []string{"plain", "/registry/pods/web/a", "/registry/pods/shop/c", "never"}))(t)
	if diff := cmp.Diff(map[string][]byte{"plain": []byte("2"), "/registry/pods/shop/c": {}}, values); diff != "" {
		t.Error(diff)
	}
	wantEmpty(t, disk.TempDir)
	if !slices.Equal(before, listing(t, d.Member)) {
		t.Error("the disk was changed")
	}
}

func TestListWhileEtcdRunsWithoutQuorum(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.NewCluster(t, "3.6", 2)
	c := cluster[0].Client()
	fill(t, c, "k", 10, 10)
	want := listServer(t, c)
	cluster[1].Kill()
	if got := list(t, snapshot.Source{Dirs: dirsOf(cluster[0])}); !bytes.Equal(encoded(t, got), encoded(t, want)) {
		t.Errorf("at revision %d of %d: %+v", got.Revision, want.Revision, snapshot.Diff(got, want))
	}
}

func TestLargeSnapshot(t *testing.T) {
	t.Parallel()
	const size = 20 << 20
	src := snapshot.Source{File: etcdtest.LargeSnapshot(t, "3.5", size)}
	var reports [][2]int64
	src.Progress = func(done, total int64) { reports = append(reports, [2]int64{done, total}) }
	s := inspect(t, src)
	if last := reports[len(reports)-1]; s.SizeBytes < size || s.SizeBytes > 2*size || reports[0][0] >= last[0] || last[0] != last[1] {
		t.Errorf("%+v, with progress %v", s, reports)
	}
	if _, restored := restoreAndStart(t, "3.5", src); restored.Salvage.Keys != s.Keys {
		t.Errorf("restored %d keys of %d", restored.Salvage.Keys, s.Keys)
	}

	ctx, cancel := context.WithCancel(t.Context())
	src.Progress = func(int64, int64) { cancel() }
	if _, err := snapshot.List(ctx, src); !errors.Is(err, context.Canceled) || errors.Is(err, snapshot.ErrBadBackup) {
		t.Errorf("got %v", err)
	}
	// A database that is cut while it is read.
	src.Progress = func(int64, int64) { check(t, os.Truncate(src.File, size/2)) }
	parent := t.TempDir()
	if _, err := snapshot.RestoreMember(t.Context(), src, snapshot.MemberTarget{DataDir: filepath.Join(parent, "data")}); !errors.Is(err, snapshot.ErrBadBackup) {
		t.Errorf("got %v", err)
	}
	wantEmpty(t, parent)
}

func TestCutListingIsAnError(t *testing.T) {
	var l snapshot.Listing
	l.Add([]byte("a\xff"), nil, 2)
	l.Add([]byte(strings.Repeat("b", 200)), []byte("v"), 1<<40)
	whole := encoded(t, &l)
	for n := range len(whole) {
		if _, err := snapshot.ReadListing(bytes.NewReader(whole[:n])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("cut at %d: %v", n, err)
		}
	}
}

func FuzzReadListing(f *testing.F) {
	var l snapshot.Listing
	l.Add([]byte("/registry/pods/a/b"), []byte("v"), 2)
	f.Add(encoded(f, &l))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := snapshot.ReadListing(bytes.NewReader(data))
		if err != nil {
			return
		}
		again := must(snapshot.ReadListing(bytes.NewReader(encoded(t, l))))(t)
		if d := snapshot.Diff(l, again); len(d.Keys) > 0 || snapshot.Diff(&snapshot.Listing{}, l).Added != l.Len() {
			t.Errorf("%+v", d)
		}
	})
}
