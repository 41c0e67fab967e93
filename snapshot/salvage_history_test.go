package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

// These tests give a salvage sources that are each sound, and that do not tell the same story.

func (c *client) writeMany(prefix string, count int) {
	for i := range count {
		key := fmt.Sprint(prefix, i)
		c.guarded(key, strings.Repeat("v", 200)+key, 0, c.record[key].modified)
	}
}

func startAlone(t *testing.T, flags ...string) (*etcdtest.Member, *client) {
	t.Parallel()
	m := etcdtest.NewCluster(t, "3.6", 1, flags...)[0]
	m.AwaitVersion()
	return m, newClient(t, m, 1)
}

// crash returns the member as a wreck whose database has every write.
func (c *client) crash(m *etcdtest.Member) *wreck {
	must(m.Client().Defragment(c.Context(), m.ClientURL))(c)
	m.Kill()
	return &wreck{client: c, dirs: dirsOf(m), db: must(os.ReadFile(dbOf(dirsOf(m))))(c)}
}

func reborn(t *testing.T, m *etcdtest.Member, backup string) {
	m.Kill()
	check(t, os.RemoveAll(m.DataDir))
	m.Restore(backup, "--bump-revision", "1000000", "--mark-compacted")
	etcdtest.Cluster{m}.Start()
}

func (w *wreck) withoutLeaf(t *testing.T, key string) snapshot.Source {
	l := layoutOf(t, w.db)
	return w.with(t, l.zeroed(w.db, l.leafWith(w.db, key+"\x10")))
}

func (c *client) salvageWithSpare(t *testing.T, member snapshot.Source, spares ...string) salvaged {
	t.Helper()
	options := snapshot.SalvageOptions{Sources: []snapshot.Source{member}}
	for _, spare := range spares {
		options.Spares = append(options.Spares, snapshot.Source{File: spare})
	}
	return c.salvageAs(t, options)
}

func TestWhatARollbackGaveUpStaysOut(t *testing.T) {
	m, c := startAlone(t)
	c.writeMany("/a/", 60)
	backup, then := m.Snapshot(), maps.Clone(c.record)
	for i := range 10 {
		key := fmt.Sprint("/a/", i)
		c.guarded(key, []string{"", "a mistake"}[i%2], 0, c.record[key].modified)
	}
	c.writeMany("/mistake/", 5)
	abandoned := m.Snapshot()
	reborn(t, m, backup)
	c.record, c.etcd = then, m.Client()
	c.writeMany("/n/", 45)
	member := c.crash(m).withoutLeaf(t, "/n/20")
	c.salvageWithSpare(t, member, abandoned).want(t, snapshot.Complete)
	c.salvage(t, member, snapshot.Source{File: abandoned}).want(t, snapshot.KeysNamed)
}

func TestTheDataOfAnUndoneRecoveryStaysOut(t *testing.T) {
	for _, writes := range []int{3, 200} {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			m, c := startAlone(t, "--snapshot-count=10", "--max-snapshots=0")
			c.writeMany("/a/", 60)
			undone := etcdtest.NewMember(t, "3.6", "undone")
			reborn(t, undone, m.Snapshot())
			newClient(t, undone, 2).writeMany("/undone/", writes)
			c.writeMany("/later/", 40)
			w := c.crash(m)
			purgeLog(t, w.dirs, 40)
			c.salvageWithSpare(t, w.withoutLeaf(t, "/later/20"), undone.Snapshot()).want(t, snapshot.Complete)
		})
	}
}

func TestAnEarlierClusterOfTheSameNameStaysOut(t *testing.T) {
	m, earlier := startAlone(t, "--snapshot-count=10", "--max-snapshots=0")
	earlier.writeMany("/old/", 5)
	first := m.Snapshot()
	earlier.writeMany("/old/", 200)
	second := m.Snapshot()
	m.Kill()
	check(t, os.RemoveAll(m.DataDir))
	etcdtest.Cluster{m}.Start()
	m.AwaitVersion()
	c := newClient(t, m, 1)
	c.writeMany("/new/", 60)
	w := c.crash(m)
	c.salvageWithSpare(t, w.with(t, nil), first, second).want(t, snapshot.Complete)
	_, err := salvageError(t, snapshot.SalvageOptions{Sources: []snapshot.Source{w.with(t, nil), {File: second}}, AcceptDataLoss: true})
	wantError(t, err, "not of the same history")

	purgeLog(t, w.dirs, 30)
	s := c.salvageWithSpare(t, w.with(t, nil), first, second).want(t, snapshot.HasHoles)
	wantMention(t, s.Warnings, "is not used")
	options := snapshot.SalvageOptions{Sources: []snapshot.Source{w.with(t, nil), {File: first}}}
	account, _ := salvageError(t, options)
	wantMention(t, account.Losses(), "Only a member's ID")
}

func TestAnOldLeadersTailDoesNotReplaceAcknowledgedWrites(t *testing.T) {
	t.Parallel()
	var old *etcdtest.Member
	var rest etcdtest.Cluster
	for _, m := range etcdtest.NewCluster(t, "3.6", 3) {
		m.AwaitVersion()
		if status := must(m.Client().Status(t.Context(), m.ClientURL))(t); status.Leader == status.Header.MemberId && old == nil {
			old = m
		} else {
			rest = append(rest, m)
		}
	}
	c := newClient(t, old, 1)
	c.writeMany("/a/", 30)
	rest.Kill()
	var writers sync.WaitGroup
	for i := range 20 {
		writers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = c.etcd.Put(ctx, fmt.Sprint("/never/", i), "x") // there is no quorum
		})
	}
	writers.Wait()
	old.Kill()
	rest.Start()
	c.etcd = rest[0].Client()
	c.writeMany("/acknowledged/", 5)
	newer := c.crash(rest[0]).dirs
	check(t, os.RemoveAll(filepath.Join(newer.Member, "wal")))
	s := c.salvage(t, snapshot.Source{Dirs: dirsOf(old)}, snapshot.Source{Dirs: newer}).want(t, snapshot.HasHoles)
	if keys, _ := c.differences(s.live); len(keys) > 0 {
		t.Errorf("these keys differ: %q", keys)
	}
}

func TestALaggingLogDoesNotVouchForAnothersEnd(t *testing.T) {
	m, c := startAlone(t, "--backend-batch-interval=1h")
	c.writeMany("/a/", 10)
	lagging := clone(t, dirsOf(m))
	c.writeMany("/cut/", 20)
	m.Kill()
	segment := segmentsOf(t, dirsOf(m))[0]
	start, _ := recordWith(t, segment, "/cut/0")
	check(t, os.Truncate(segment, start+20))
	c.salvage(t, snapshot.Source{Dirs: dirsOf(m)}, snapshot.Source{Dirs: lagging}).want(t, snapshot.HasHoles)
}

func TestEntriesPastAHoleInTheLogAreKept(t *testing.T) {
	m, c := startAlone(t)
	c.writeMany("/a/", 10)
	c.writeMany("/hole/", 1)
	c.writeMany("/z/", 100)
	if s := c.salvage(t, c.crash(m).withHoleInLog(t, nil, "/hole/0")).want(t, snapshot.HasHoles); s.lost != 1 {
		t.Errorf("one entry is unreadable: %s", s)
	}
}

func TestAnOldBackupDoesNotTurnAuthOff(t *testing.T) {
	m, c := startAlone(t, "--snapshot-count=10", "--max-snapshots=0")
	c.writeMany("/a/", 5)
	must(c.etcd.UserAdd(t.Context(), asRoot[0], asRoot[1]))(t)
	must(c.etcd.RoleAdd(t.Context(), "root"))(t)
	must(c.etcd.UserGrantRole(t.Context(), "root", "root"))(t)
	backup := m.Snapshot()
	must(c.etcd.AuthEnable(t.Context()))(t)
	c.etcd = m.Client(asRoot...)
	c.writeMany("/z/", 60)
	m.Kill()
	w := &wreck{client: c, dirs: dirsOf(m)}
	purgeLog(t, w.dirs, 40)
	_, err := salvageError(t, snapshot.SalvageOptions{Sources: []snapshot.Source{w.with(t, nil), {File: backup}}, AcceptDataLoss: true})
	if !errors.Is(err, snapshot.ErrAuthLost) {
		t.Error(err)
	}
}

func TestAnOldBackupsAlarmRefusesNoLaterWrite(t *testing.T) {
	m, c := startAlone(t, "--snapshot-count=10", "--max-snapshots=0", "--quota-backend-bytes=1000000")
	c.writeMany("/a/", 5)
	if _, err := c.etcd.Put(t.Context(), "large", strings.Repeat("x", 1_100_000)); err == nil {
		t.Fatal("the quota was not reached")
	}
	backup := m.Snapshot()
	must(c.etcd.AlarmDisarm(t.Context(), &clientv3.AlarmMember{}))(t)
	c.writeMany("/z/", 100)
	w := c.crash(m)
	purgeLog(t, w.dirs, 40)
	if alone, both := c.salvage(t, w.with(t, nil)), c.salvage(t, w.with(t, nil), snapshot.Source{File: backup}); both.Keys != alone.Keys+5 {
		t.Errorf("the log alone gives %d keys, and with the backup's five, %d", alone.Keys, both.Keys)
	}
}
