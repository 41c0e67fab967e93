package snapshot_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

// zeroed returns a copy of a database without these pages.
func (l layout) zeroed(db []byte, pages ...int) []byte {
	db = slices.Clone(db)
	for _, id := range pages {
		clear(l.page(db, id))
	}
	return db
}

func salvageError(t testing.TB, options snapshot.SalvageOptions) (snapshot.Account, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "salvaged.db")
	account, err := snapshot.SalvageTo(t.Context(), file, options)
	if err == nil {
		t.Fatalf("it succeeded: %+v", account)
	}
	wantEmpty(t, filepath.Dir(file))
	return account, err
}

func (s salvaged) want(t testing.TB, verdict snapshot.Verdict, method ...string) salvaged {
	t.Helper()
	if s.Verdict != verdict {
		t.Fatalf("want the verdict %s: %s", verdict, s)
	}
	wantMention(t, []string{s.Method}, method...)
	return s
}

// withHoleInLog returns a source with a copy of the log, in which the entry that first holds a text is unreadable.
func (w *wreck) withHoleInLog(t testing.TB, db []byte, text string) snapshot.Source {
	d := clone(t, w.dirs)
	check(t, os.WriteFile(dbOf(d), db, 0o600))
	segment := segmentsOf(t, d)[0]
	start, _ := recordWith(t, segment, text)
	overwrite(t, segment, start, make([]byte, 8))
	return snapshot.Source{Dirs: d}
}

func TestSalvage(t *testing.T) {
	t.Parallel()
	w := newWreck(t, "3.6", true, true)
	l := layoutOf(t, w.db)
	byAge := slices.SortedFunc(maps.Keys(w.record), func(a, b string) int { return int(w.record[a].modified - w.record[b].modified) })
	recordOf := func(key string) string { return key + "\x10" }
	oldKey, loggedKey := byAge[20], byAge[len(byAge)-150]
	oldLeaf := l.leafWith(w.db, recordOf(oldKey))
	withoutOldLeaf := l.zeroed(w.db, oldLeaf)

	t.Run("a sound disk is complete, and only read", func(t *testing.T) {
		before := listing(t, w.dirs.Member)
		w.salvage(t, snapshot.Source{Dirs: w.dirs}).want(t, snapshot.Complete, "is whole").wantServed(t, w.minor)
		if !slices.Equal(before, listing(t, w.dirs.Member)) {
			t.Error("the source has changed")
		}
	})
	t.Run("the older header", func(t *testing.T) {
		w.salvage(t, w.with(t, l.zeroed(w.db, l.root))).want(t, snapshot.Complete, "other header")
	})
	t.Run("a leaf that the log still has", func(t *testing.T) {
		leaf := l.leafWith(w.db, w.record[loggedKey].value[:60])
		w.salvage(t, w.with(t, l.zeroed(w.db, leaf))).want(t, snapshot.Complete, "put together").wantServed(t, w.minor)
	})
	t.Run("a branch costs no key", func(t *testing.T) {
		for _, branch := range l.branches {
			if s := w.salvage(t, w.with(t, l.zeroed(w.db, branch))); s.lost > 0 {
				t.Errorf("without page %d: %s", branch, s)
			}
		}
	})
	t.Run("no header, no root and no branch", func(t *testing.T) {
		if s := w.salvage(t, w.with(t, l.zeroed(w.db, append([]int{0, 1, l.root}, l.branches...)...))); s.lost > 0 {
			t.Error(s)
		}
	})
	t.Run("an old leaf is a hole, which needs consent", func(t *testing.T) {
		s := w.salvage(t, w.with(t, withoutOldLeaf)).want(t, snapshot.HasHoles)
		if hole := s.Holes[0]; len(s.Holes) != 1 || hole.Pages != 1 || s.lost > 20 {
			t.Error(s)
		}
		account, err := salvageError(t, snapshot.SalvageOptions{Sources: []snapshot.Source{w.with(t, withoutOldLeaf)}})
		if !errors.Is(err, snapshot.ErrDamaged) || account.Verdict != snapshot.HasHoles {
			t.Errorf("%v, with the account %+v", err, account)
		}
	})
	t.Run("another damaged member fills the hole", func(t *testing.T) {
		twin := w.twin(t)
		twins := layoutOf(t, twin)
		twin = twins.zeroed(twin, twins.leafWith(twin, recordOf(byAge[200])))
		w.salvage(t, w.with(t, withoutOldLeaf), w.with(t, twin)).want(t, snapshot.Complete, "put together")
	})
	t.Run("an old backup fills the hole, and what it brings back is named", func(t *testing.T) {
		s := w.salvage(t, w.with(t, withoutOldLeaf), snapshot.Source{File: w.oldBackup}).want(t, snapshot.KeysNamed)
		if wantMention(t, s.Warnings, "does not reach back"); s.lost > 0 {
			t.Error(s)
		}
	})
	t.Run("no database, and a backup that the log reaches", func(t *testing.T) {
		w.salvage(t, w.with(t, nil), snapshot.Source{File: w.recentBackup}).want(t, snapshot.Complete, w.recentBackup)
	})
	t.Run("no database, and a backup that the log does not reach", func(t *testing.T) {
		w.salvage(t, w.with(t, nil), snapshot.Source{File: w.oldBackup}).want(t, snapshot.HasHoles).wantServed(t, w.minor)
	})
	t.Run("the log alone", func(t *testing.T) {
		if s := w.salvage(t, w.with(t, nil)).want(t, snapshot.HasHoles); s.live[loggedKey].value != w.record[loggedKey].value {
			t.Errorf("%s is in the log, and was not kept: %s", loggedKey, s)
		}
	})
	t.Run("a database with no log", func(t *testing.T) {
		d := w.with(t, w.db).Dirs
		d.WAL = ""
		w.salvage(t, snapshot.Source{Dirs: d}).want(t, snapshot.HasHoles)
	})
	t.Run("logs with a hole each are joined", func(t *testing.T) {
		backup := must(os.ReadFile(w.recentBackup))(t)
		first := w.withHoleInLog(t, backup, w.record[loggedKey].value[:60])
		second := w.withHoleInLog(t, nil, w.record[byAge[len(byAge)-30]].value[:60])
		w.salvage(t, first).want(t, snapshot.HasHoles)
		w.salvage(t, first, second).want(t, snapshot.Complete)
	})
	t.Run("a spare is used, and a stranger passed over", func(t *testing.T) {
		other := etcdtest.NewCluster(t, w.minor, 1)[0]
		fill(t, other.Client(), "other", 900, 1)
		stranger := snapshot.Source{File: other.Snapshot()}
		options := snapshot.SalvageOptions{
			Sources: []snapshot.Source{w.with(t, nil)}, Spares: []snapshot.Source{stranger, {File: w.recentBackup}},
		}
		must(snapshot.SalvageTo(t.Context(), filepath.Join(t.TempDir(), "db"), options))(t)
		other.Kill()
		for _, sources := range [][]snapshot.Source{
			{w.with(t, nil), stranger}, {w.with(t, withoutOldLeaf), stranger}, {w.with(t, w.db), {Dirs: dirsOf(other)}},
		} {
			_, err := salvageError(t, snapshot.SalvageOptions{Sources: sources, AcceptDataLoss: true})
			wantError(t, err, "not of the same history")
		}
	})
	t.Run("a backup with a changed value is not complete", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "backup.db")
		spoiled := bytes.ReplaceAll(must(os.ReadFile(w.recentBackup))(t), []byte("\x12\x03Pod"), []byte("\x12\x03Pot"))
		check(t, os.WriteFile(file, spoiled, 0o600))
		account, _ := salvageError(t, snapshot.SalvageOptions{Sources: []snapshot.Source{w.with(t, nil), {File: file}}})
		wantMention(t, account.Losses(), "does not match its hash")
	})
	t.Run("up to a revision", func(t *testing.T) {
		to, file := w.record[loggedKey].modified, filepath.Join(t.TempDir(), "db")
		options := snapshot.SalvageOptions{Sources: []snapshot.Source{{Dirs: w.dirs}, {File: w.recentBackup}}, ToRevision: to}
		account := must(snapshot.SalvageTo(t.Context(), file, options))(t)
		live, _ := keysIn(t, file)
		for key, want := range w.record {
			if got := live[key]; want.modified <= to && got != want || got.modified > to || account.Revision != to {
				t.Fatalf("at revision %d of %d, %s is of revision %d, and was last written at %d", account.Revision, to, key, got.modified, want.modified)
			}
		}
		options.ToRevision = w.revision + 1
		_, err := salvageError(t, options)
		wantError(t, err, "the log ends at revision")
		options.Sources[1].File, options.ToRevision = w.oldBackup, to
		_, err = salvageError(t, options)
		wantError(t, err, "does not reach back")
	})
	t.Run("a cycle and absurd sizes", func(t *testing.T) {
		db := slices.Clone(w.db)
		for _, id := range l.branches {
			binary.NativeEndian.PutUint64(l.page(db, id)[24:], uint64(id))
		}
		binary.NativeEndian.PutUint32(l.page(db, oldLeaf)[12:], 1<<32-1)
		if s := w.salvage(t, w.with(t, db)); s.lost > 0 {
			t.Error(s)
		}
	})
	t.Run("the plain check sees a blank page inside a value", func(t *testing.T) {
		for _, id := range l.continuation {
			if found := audit(t, w.with(t, l.zeroed(w.db, id)).Dirs, "", 0); len(found.Damage) == 0 && l.page(w.db, id)[0] != 0 {
				t.Errorf("page %d was zeroed unnoticed", id)
			}
		}
	})
}

func TestSalvageRefusesWhatIsNoDatabase(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	foreign := must(bbolt.Open(filepath.Join(dir, "foreign"), 0o600, nil))(t)
	check(t, foreign.Close())
	check(t, os.WriteFile(filepath.Join(dir, "noise"), randomBytes(1<<20), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "empty"), nil, 0o600))
	for name, want := range map[string]string{
		"foreign": "nothing of etcd's", "noise": "no page of it", "empty": "it is empty", "absent": "no such file", ".": "not a regular file",
	} {
		_, err := salvageError(t, snapshot.SalvageOptions{Sources: []snapshot.Source{{File: filepath.Join(dir, name)}}})
		if wantError(t, err, want); !errors.Is(err, snapshot.ErrBadBackup) {
			t.Errorf("%s is not taken for bad input: %v", name, err)
		}
	}
}

// small is a stopped cluster of one whose log lacks what earlier writes, and whose database lacks what later does.
func small(t *testing.T, earlier, later func(*etcdtest.Member, *client)) *wreck {
	t.Helper()
	m := etcdtest.NewCluster(t, "3.6", 1, "--snapshot-count=10", "--max-snapshots=0", "--backend-batch-interval=1h")[0]
	w := &wreck{client: newClient(t, m, 1), minor: "3.6", dirs: dirsOf(m)}
	earlier(m, w.client)
	for i := range 60 {
		key := fmt.Sprint("/filler/", i)
		w.guarded(key, strings.Repeat("f", 300), 0, 0)
	}
	must(w.etcd.Compact(t.Context(), w.revision, clientv3.WithCompactPhysical()))(t)
	must(w.etcd.Defragment(t.Context(), m.ClientURL))(t)
	index := must(w.etcd.Status(t.Context(), m.ClientURL))(t).RaftIndex
	w.db = must(os.ReadFile(dbOf(w.dirs)))(t)
	later(m, w.client)
	m.Kill()
	purgeLog(t, w.dirs, index-25)
	return w
}

func TestALostKeyDoesNotLeadTheReplayAstray(t *testing.T) {
	t.Parallel()
	const owner, child, lease = "/registry/replicasets/default/web", "/registry/pods/default/web-1", "/registry/leases/default/l"
	padding := strings.Repeat("p", 1200)
	w := small(t, func(_ *etcdtest.Member, c *client) {
		c.guarded(lease, object("l", "l", "", "first"), 0, 0)
		c.guarded(owner, object("web", "web", "", padding), 0, 0)
		for i := range 8 {
			c.guarded(fmt.Sprint("/padding/", i), padding, 0, 0)
		}
		c.guarded(child, object("web-1", "web-1", "web", ""), 0, 0)
	}, func(_ *etcdtest.Member, c *client) {
		// Each write names the revision of the one before, so one failure would fail them all.
		for i := range 5 {
			c.guarded(lease, object("l", "l", "", fmt.Sprint("renewal", i)), 0, c.record[lease].modified)
			c.guarded("/registry/pods/default/new", object("new", "new", "", fmt.Sprint(i)), 0, c.record["/registry/pods/default/new"].modified)
		}
	})
	l := layoutOf(t, w.db)
	s := w.salvage(t, w.with(t, l.zeroed(w.db, l.leafWith(w.db, "\x05first")))).want(t, snapshot.HasHoles)
	for _, key := range []string{lease, "/registry/pods/default/new", child} {
		if got, want := s.live[key], w.record[key]; got.value != want.value || got.modified != want.modified {
			t.Errorf("%s is %+v, want %+v", key, got, want)
		}
	}
	wantMention(t, s.Losses(), `pods default/web-1, of "ReplicaSet web"`, "leases default/l: as the log's last request left it")
}

func TestSalvageNeverTurnsAuthOffUnasked(t *testing.T) {
	t.Parallel()
	w := small(t, func(m *etcdtest.Member, c *client) {
		enableAuth(t, m)
		c.etcd = m.Client(asRoot...)
	}, func(m *etcdtest.Member, c *client) {
		must(c.etcd.UserAdd(t.Context(), "late", "late"))(t)
		c.etcd = m.Client(asRoot...)
		c.guarded("/after", "the user", 0, 0)
	})
	l := layoutOf(t, w.db)
	m := etcdtest.NewMember(t, w.minor, "reborn")
	m.Restore(w.salvage(t, w.with(t, l.zeroed(w.db, l.leafWith(w.db, "/filler/1\x10")))).want(t, snapshot.HasHoles).file)
	etcdtest.Cluster{m}.Start()
	ctx, cancel := context.WithTimeout(t.Context(), etcdtest.Patience)
	defer cancel()
	if users := must(m.Client(asRoot...).UserList(ctx))(t).Users; !slices.Equal(users, []string{"app", "late", "root"}) {
		t.Errorf("the users are %q", users)
	}
	if _, err := m.Client().Get(ctx, "/after"); err == nil {
		t.Error("authentication is off")
	}

	db := slices.Clone(w.db)
	for page := range slices.Chunk(db, l.size) {
		if bytes.Contains(page, []byte("authUsers")) {
			clear(page)
		}
	}
	options := snapshot.SalvageOptions{Sources: []snapshot.Source{w.with(t, db)}, AcceptDataLoss: true}
	if _, err := salvageError(t, options); !errors.Is(err, snapshot.ErrAuthLost) {
		t.Fatal(err)
	}
	options.DisableAuth = true
	wantMention(t, must(snapshot.SalvageTo(t.Context(), filepath.Join(t.TempDir(), "db"), options))(t).Losses(), "authentication is OFF")
}

// The sector that was not written holds the end of an older and shorter leaf.
func TestAValueWithAnOlderLeafsZerosIsNamed(t *testing.T) {
	t.Parallel()
	w := newWreck(t, "3.5", false, true)
	db, l, torn := slices.Clone(w.db), layoutOf(t, w.db), 0
	for _, id := range l.leaves {
		page := bytes.TrimRight(l.page(db, id), "\x00")
		if sector := page[len(page)/512*512:]; len(sector) > 20 && len(bytes.Trim(sector, "0123456789abcdef ")) == 0 {
			clear(sector[copy(sector, "0123456789"):])
			torn++
		}
	}
	for _, id := range l.continuation {
		if before := l.page(db, id-1)[l.size-600:]; len(bytes.Trim(before, "0123456789abcdef ")) == 0 {
			clear(before[copy(before, strings.Repeat("0", 100)):])
			torn++
		}
	}
	if s := w.salvage(t, w.with(t, db)); s.lost == 0 {
		t.Errorf("%d torn leaves have cost no key, so nothing is shown", torn)
	}
}
