package snapshot_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/snap"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

// client writes to a real etcd, and keeps the record that a salvage is judged by.
type client struct {
	testing.TB
	*rand.Rand
	etcd *clientv3.Client

	record acknowledged
	// changed has the revision of each key's last put or deletion.
	changed  map[string]int64
	leases   []int64
	revision int64
}

func newClient(t testing.TB, m *etcdtest.Member, seed uint64) *client {
	return &client{
		TB: t, Rand: rand.New(rand.NewPCG(seed, 13)), etcd: m.Client(), record: acknowledged{}, changed: map[string]int64{},
	}
}

func (c *client) wrote(key, value string, lease, revision int64) {
	c.record.put(key, value, lease, revision)
	c.changed[key], c.revision = revision, revision
}

func (c *client) deleted(revision int64, match func(key string, w written) bool) {
	for key, w := range c.record {
		if match(key, w) {
			delete(c.record, key)
			c.changed[key], c.revision = revision, revision
		}
	}
}

func (c *client) lease() int64 {
	if len(c.leases) == 0 || c.IntN(4) == 0 {
		c.leases = append(c.leases, int64(must(c.etcd.Grant(c.Context(), 7200))(c).ID))
	}
	return c.leases[len(c.leases)-1]
}

func (c *client) revokeOldest() {
	if len(c.leases) > 3 {
		lease := c.leases[0]
		c.leases = c.leases[1:]
		revision := must(c.etcd.Revoke(c.Context(), clientv3.LeaseID(lease)))(c).Header.Revision
		c.deleted(revision, func(_ string, w written) bool { return w.lease == lease })
	}
}

// guarded writes as Kubernetes does. An empty value deletes the key.
func (c *client) guarded(key, value string, lease, want int64) {
	op := clientv3.OpPut(key, value, clientv3.WithLease(clientv3.LeaseID(lease)))
	if value == "" {
		op = clientv3.OpDelete(key)
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", want)
	switch reply := must(c.etcd.Txn(c.Context()).If(unchanged).Then(op).Else(clientv3.OpGet(key)).Commit())(c); {
	case !reply.Succeeded:
	case value == "":
		c.deleted(reply.Header.Revision, func(other string, _ written) bool { return other == key })
	default:
		c.wrote(key, value, lease, reply.Header.Revision)
	}
}

// text is mostly short, and now and then takes two or three pages.
func (c *client) text() string {
	var text strings.Builder
	for size := 20 + c.IntN(100<<c.IntN(5)<<(3*(c.IntN(30)/29))); text.Len() < size; {
		fmt.Fprintf(&text, "%x ", c.Uint32())
	}
	return text.String()
}

func field(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

// object is a built-in Kubernetes object as it is stored. owner is a ReplicaSet's name and UID, or empty.
func object(name, uid, owner, spec string) string {
	metadata := field(1, name) + field(5, uid)
	if owner != "" {
		metadata += field(13, field(1, "ReplicaSet"), field(3, owner), field(4, owner))
	}
	return "k8s\x00" + field(1, field(1, "v1"), field(2, "Pod")) + field(2, field(1, metadata), field(2, spec)) + field(3) + field(4)
}

// someKey leans towards a few keys that change all the time, as Kubernetes' leases do.
func (c *client) someKey(keys int) int { return c.IntN(1 + c.IntN(keys)>>(4*c.IntN(2))) }

func (c *client) writeAsKubernetes(step int) {
	name := fmt.Sprint("p", c.someKey(step+1))
	key, value := "/registry/pods/default/"+name, object(name, name, "", c.text())
	switch kind := c.IntN(100); {
	case kind < 30:
		name = fmt.Sprint("p", step)
		c.guarded("/registry/pods/default/"+name, object(name, name, "", c.text()), 0, 0)
	case kind < 40:
		key = fmt.Sprint("/registry/example.com/widgets/w", c.someKey(step+1))
		c.guarded(key, fmt.Sprintf(`{"apiVersion":"example.com/v1","spec":%q}`, c.text()), 0, c.record[key].modified)
	case kind < 50:
		c.guarded(fmt.Sprint("/registry/events/default/e", step), value, c.lease(), 0)
	case kind < 52:
		c.revokeOldest()
	case kind < 62 && c.record[key].modified > 0:
		c.guarded(key, "", 0, c.record[key].modified)
	case kind < 66:
		c.guarded(key, value, 0, c.record[key].created) // a conflict, if the key has been written since
	default:
		c.guarded(key, value, 0, c.record[key].modified)
	}
}

func (c *client) writeAsAnyone(step int) {
	ctx, key, value := c.Context(), fmt.Sprintf("/k/%04d", c.someKey(step+1)), c.text()
	switch kind := c.IntN(100); {
	case kind < 25:
		key = fmt.Sprintf("/k/%04d", step)
		c.wrote(key, value, 0, must(c.etcd.Put(ctx, key, value))(c).Header.Revision)
	case kind < 35:
		c.wrote(key, "up", 0, must(c.etcd.Put(ctx, key, "up"))(c).Header.Revision)
	case kind < 45:
		lease := c.lease()
		c.wrote(key, value, lease, must(c.etcd.Put(ctx, key, value, clientv3.WithLease(clientv3.LeaseID(lease))))(c).Header.Revision)
	case kind < 47:
		c.revokeOldest()
	case kind < 55:
		c.deleted(must(c.etcd.Delete(ctx, key))(c).Header.Revision, func(other string, _ written) bool { return other == key })
	case kind < 57:
		prefix := key[:len(key)-1]
		revision := must(c.etcd.Delete(ctx, prefix, clientv3.WithPrefix()))(c).Header.Revision
		c.deleted(revision, func(other string, _ written) bool { return strings.HasPrefix(other, prefix) })
	case kind < 65:
		gone := fmt.Sprintf("/k/%04d/a", c.someKey(step+1))
		ops := []clientv3.Op{clientv3.OpPut(key, value), clientv3.OpPut(key+"/b", value), clientv3.OpDelete(gone + "x")}
		revision := must(c.etcd.Txn(ctx).Then(ops...).Commit())(c).Header.Revision
		c.wrote(key, value, 0, revision)
		c.wrote(key+"/b", value, 0, revision)
	case kind < 70:
		holds := clientv3.Compare(clientv3.Value(key), "=", "up")
		reply := must(c.etcd.Txn(ctx).If(holds).Then(clientv3.OpPut(key, "down")).Else(clientv3.OpPut(key, value)).Commit())(c)
		c.wrote(key, map[bool]string{true: "down", false: value}[reply.Succeeded], 0, reply.Header.Revision)
	case kind < 74:
		c.guarded(key, value, 0, c.record[key].modified+1) // a revision that the key never had
	default:
		c.guarded(key, value, 0, c.record[key].modified)
	}
}

// wreck is a crashed cluster of one, whose log no longer reaches its founding.
type wreck struct {
	*client
	name, minor string
	dirs        snapshot.Dirs
	// db is the database, and older has earlier states of it.
	db    []byte
	older [][]byte
	// The log reaches back to recentBackup, and not to oldBackup.
	oldBackup, recentBackup string
}

// newWreck makes 2,400 writes, of which the log keeps about a third.
func newWreck(t testing.TB, minor string, kubernetes, compacts bool) *wreck {
	t.Helper()
	const writes = 2400
	m := etcdtest.NewCluster(t, minor, 1, "--snapshot-count=200", "--max-snapshots=0", "--backend-batch-limit=20",
		"--backend-batch-interval=1h")[0]
	m.AwaitVersion()
	w := &wreck{client: newClient(t, m, uint64(minor[2])), minor: minor, dirs: dirsOf(m)}
	w.name = fmt.Sprintf("%s,kubernetes=%t,compacts=%t", minor, kubernetes, compacts)
	var compactAt int64
	for step := range writes {
		if kubernetes {
			w.writeAsKubernetes(step)
		} else {
			w.writeAsAnyone(step)
		}
		switch {
		case step%450 == 0 && compacts:
			// Kubernetes compacts to the revision that it saw the time before.
			if compactAt > 0 {
				must(w.etcd.Compact(t.Context(), compactAt, clientv3.WithCompactPhysical()))(t)
			}
			compactAt = w.revision
		case step == writes/3+1:
			w.oldBackup = m.Snapshot()
		case step == writes*5/6+1:
			w.recentBackup = m.Snapshot()
		}
		if step%40 == 0 || step > writes-60 && step%6 == 0 {
			w.older = append(w.older, must(os.ReadFile(dbOf(w.dirs)))(t))
		}
	}
	m.Kill()
	w.db = must(os.ReadFile(dbOf(w.dirs)))(t)
	purgeLog(t, w.dirs, examine(t, w.dirs).Last.Index*3/5)
	return w
}

// purgeLog leaves a log as etcd's own purge would, which takes 64 MB of writes: from the first snapshot past an index.
func purgeLog(t testing.TB, d snapshot.Dirs, index uint64) {
	t.Helper()
	dir := filepath.Join(d.Member, "wal")
	w := must(wal.OpenForRead(zap.NewNop(), dir, &walpb.Snapshot{Index: new(uint64), Term: new(uint64)}))(t)
	metadata, state, entries, err := w.ReadAll()
	check(t, errors.Join(err, os.RemoveAll(dir)))
	var kept []*raftpb.SnapshotMetadata
	for _, file := range must(filepath.Glob(filepath.Join(d.Member, "snap", "*.snap")))(t) {
		if at := must(snap.Read(zap.NewNop(), file))(t).Metadata; at.GetIndex() >= index {
			kept = append(kept, at)
		} else {
			check(t, os.Remove(file))
		}
	}
	w = must(wal.Create(zap.NewNop(), dir, metadata))(t)
	for i, at := range kept {
		check(t, w.SaveSnapshot(&walpb.Snapshot{Index: at.Index, Term: at.Term, ConfState: at.ConfState}))
		if i == 0 {
			check(t, w.Save(state, entries[at.GetIndex():]))
		}
	}
	check(t, w.Close())
}

// with returns the member with another database. It shares the log.
func (w *wreck) with(t testing.TB, db []byte) snapshot.Source {
	t.Helper()
	d := snapshot.Dirs{Member: t.TempDir(), WAL: filepath.Join(w.dirs.Member, "wal")}
	check(t, os.Mkdir(filepath.Dir(dbOf(d)), 0o700))
	if db != nil {
		check(t, os.WriteFile(dbOf(d), db, 0o600))
	}
	return snapshot.Source{Dirs: d}
}

// layout is what the pages of a sound database are for.
type layout struct {
	size                           int
	newestHeader, root             int
	branches, leaves, continuation []int
}

func layoutOf(t testing.TB, content []byte) (l layout) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	check(t, os.WriteFile(path, content, 0o600))
	db := must(bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true}))(t)
	check(t, db.View(func(tx *bbolt.Tx) error {
		l = layout{size: db.Info().PageSize, newestHeader: tx.ID() % 2, root: int(tx.Cursor().Bucket().Root())}
		for id := 2; id < int(tx.Size())/l.size; id++ {
			info := must(tx.Page(id))(t)
			switch {
			case info.Type == "free":
				continue
			case info.Type == "branch":
				l.branches = append(l.branches, id)
			case id != l.root:
				l.leaves = append(l.leaves, id)
			}
			for range info.OverflowCount {
				id++
				l.continuation = append(l.continuation, id)
			}
		}
		return nil
	}))
	check(t, db.Close())
	return l
}

func (l layout) page(db []byte, id int) []byte { return db[id*l.size:][:l.size] }

// leafWith returns the leaf whose first page holds a text.
func (l layout) leafWith(db []byte, text string) int {
	return l.leaves[slices.IndexFunc(l.leaves, func(id int) bool { return bytes.Contains(l.page(db, id), []byte(text)) })]
}

// keysIn reads a snapshot file's live keys and leases with bbolt alone.
func keysIn(t testing.TB, file string) (live acknowledged, leases int) {
	t.Helper()
	live = acknowledged{}
	db := must(bbolt.Open(file, 0o600, &bbolt.Options{ReadOnly: true}))(t)
	check(t, db.View(func(tx *bbolt.Tx) error {
		leases = tx.Bucket([]byte("lease")).Stats().KeyN
		return tx.Bucket([]byte("key")).ForEach(func(k, v []byte) error {
			var kv mvccpb.KeyValue
			err := proto.Unmarshal(v, &kv)
			if delete(live, string(kv.Key)); len(k) == 17 && len(v) > 0 {
				live[string(kv.Key)] = written{string(kv.Value), kv.Lease, kv.CreateRevision, kv.ModRevision, kv.Version}
			}
			return err
		})
	}))
	check(t, db.Close())
	return live, leases
}

// differences lists the keys that are not as the client was told, and counts those with another value or none.
func (c *client) differences(got acknowledged) (keys []string, lost int) {
	all := maps.Clone(got)
	maps.Copy(all, c.record)
	for key := range all {
		if got[key] != c.record[key] {
			keys = append(keys, key)
		}
		if want, exists := c.record[key]; exists && got[key].value != want.value {
			lost++
		}
	}
	slices.Sort(keys)
	return keys, lost
}

// unaccounted lists the differences that an account neither names nor has a hole for.
func (c *client) unaccounted(account snapshot.Account, got acknowledged) []string {
	keys, _ := c.differences(got)
	return slices.DeleteFunc(keys, func(key string) bool {
		inHole := func(h snapshot.Hole) bool {
			return h.FromRevision > 0 && h.FromRevision <= c.changed[key] && c.changed[key] <= cmp.Or(h.ToRevision, c.revision)
		}
		named := func(a snapshot.AffectedKey) bool { return a.Key.Key == key }
		return slices.ContainsFunc(account.Affected, named) || slices.ContainsFunc(account.Holes, inHole)
	})
}

// salvaged is one result, held against the client's record.
type salvaged struct {
	snapshot.Account
	file string
	live acknowledged
	// lost counts the keys that are missing or have another value.
	lost int
	// wrong says how the account is untrue, or is empty.
	wrong string
}

func (c *client) trySalvage(t testing.TB, options snapshot.SalvageOptions) salvaged {
	t.Helper()
	s := salvaged{file: filepath.Join(t.TempDir(), "salvaged.db")}
	options.AcceptDataLoss = true
	s.Account = must(snapshot.SalvageTo(t.Context(), s.file, options))(t)
	var leases int
	s.live, leases = keysIn(t, s.file)
	_, s.lost = c.differences(s.live)
	switch keys := c.unaccounted(s.Account, s.live); {
	case len(keys) > 0:
		got, want := s.live[keys[0]], c.record[keys[0]]
		s.wrong = fmt.Sprintf("%d differences are not accounted for; %s, last changed at %d, is %.20q at %d, want %.20q at %d",
			len(keys), keys[0], c.changed[keys[0]], got.value, got.modified, want.value, want.modified)
	case s.Verdict == snapshot.Complete && leases != len(c.leases):
		s.wrong = fmt.Sprintf("it has %d leases, want %d", leases, len(c.leases))
	case s.Keys != int64(len(s.live)):
		s.wrong = fmt.Sprintf("it counts %d keys, and has %d", s.Keys, len(s.live))
	}
	return s
}

// salvage requires a true account.
func (c *client) salvage(t testing.TB, sources ...snapshot.Source) salvaged {
	t.Helper()
	return c.salvageAs(t, snapshot.SalvageOptions{Sources: sources})
}

func (c *client) salvageAs(t testing.TB, options snapshot.SalvageOptions) salvaged {
	t.Helper()
	s := c.trySalvage(t, options)
	if s.wrong != "" {
		t.Fatalf("%s\n%s", s.wrong, s)
	}
	t.Log(s)
	return s
}

func (s salvaged) String() string {
	return fmt.Sprintf("%s, %d keys lost, %d named: %s\ndamage: %q\nholes: %+v\nnamed: %v", s.Verdict, s.lost, len(s.Affected),
		s.Method, s.Damage, s.Holes, s.Affected[:min(len(s.Affected), 8)])
}

// wantServed has stock etcdutl restore the file, and stock etcd serve it.
func (s salvaged) wantServed(t testing.TB, minor string) {
	t.Helper()
	m := etcdtest.NewMember(t, minor, "reborn")
	m.Restore(s.file)
	etcdtest.Cluster{m}.Start()
	if wrong := s.live.missedBy(t, m); len(wrong) > 0 {
		t.Errorf("etcd serves something else than the file holds: %q", wrong)
	}
	if revision := put(t, m.Client(), "next", ""); revision != s.Revision+1 {
		t.Errorf("the next write took revision %d, after a salvage at %d", revision, s.Revision)
	}
}
