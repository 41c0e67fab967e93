package archive_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/snapshot/internal/archive"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func TestStockEtcdutlRestoresWhatWasReceived(t *testing.T) {
	t.Parallel()
	for _, minor := range etcdtest.Minors {
		t.Run(minor, func(t *testing.T) {
			t.Parallel()
			testReceive(t, minor)
		})
	}
}

func receiveFrom(t testing.TB, m *etcdtest.Member, path string, progress func(done, total int64)) snapshot.Summary {
	t.Helper()
	client := m.Client()
	defer func() { _ = client.Close() }()
	stream, err := client.SnapshotWithVersion(t.Context())
	check(t, err)
	defer func() { _ = stream.Snapshot.Close() }()
	summary, err := archive.Receive(t.Context(), stream.Snapshot, path, progress)
	check(t, err)
	return summary
}

func testReceive(t *testing.T, minor string) {
	m, value := etcdtest.NewCluster(t, minor, 1)[0], strings.Repeat("v", 1<<20)
	put, err := m.Client().Put(t.Context(), "k", value)
	check(t, err)
	path := filepath.Join(t.TempDir(), "a.db")
	var done, total int64
	s := receiveFrom(t, m, path, func(d, of int64) { done, total = d, of })
	if s.Revision != put.Header.Revision || s.Keys != 1 || done != total || total != int64(len(read(t, path))) {
		t.Errorf("%+v, with progress %d of %d", s, done, total)
	}
	m.Kill()
	stock := etcdtest.NewMember(t, minor, "stock")
	stock.Restore(path)
	etcdtest.Cluster{stock}.Start()
	got, err := stock.Client().Get(t.Context(), "k")
	if err != nil || len(got.Kvs) != 1 || string(got.Kvs[0].Value) != value {
		t.Errorf("the key is not served: %v", err)
	}
}

func TestBadStreamLeavesNoFile(t *testing.T) {
	t.Parallel()
	db, lost := read(t, samples+"plain.db"), errors.New("connection lost")
	rotten := bytes.ReplaceAll(db[:len(db)-sha256.Size], []byte("\x0a\x08greeting"), []byte("\x0a\x7fgreeting"))
	sum := sha256.Sum256(rotten)
	for cause, stream := range map[string]io.Reader{
		"is empty":       bytes.NewReader(nil),
		"truncated at":   bytes.NewReader(db[:8192]),
		"is missing":     bytes.NewReader(db[:len(db)-sha256.Size]),
		"does not match": bytes.NewReader(flipped(db, 1)),
		"malformed":      bytes.NewReader(slices.Concat(rotten, sum[:])),
		lost.Error():     io.MultiReader(bytes.NewReader(db), iotest.ErrReader(lost)),
	} {
		dir := t.TempDir()
		_, err := archive.Receive(t.Context(), stream, filepath.Join(dir, "a.db"), nil)
		if err == nil || !strings.Contains(err.Error(), cause) || errors.Is(err, snapshot.ErrBadBackup) == errors.Is(err, lost) {
			t.Errorf("got %v, want %q", err, cause)
		}
		wantEmpty(t, dir)
	}
}

// BenchmarkReceive is for profiles, with etcdctl as its yardstick.
func BenchmarkReceive(b *testing.B) {
	m := etcdtest.NewMember(b, "3.7", "m1")
	m.Restore(etcdtest.LargeSnapshot(b, "3.7", 300<<20))
	etcdtest.Cluster{m}.Start()
	b.Run("etcdctl", func(b *testing.B) {
		for b.Loop() {
			m.Snapshot()
		}
	})
	b.Run("Receive", func(b *testing.B) {
		for b.Loop() {
			receiveFrom(b, m, filepath.Join(b.TempDir(), "a.db"), nil)
		}
	})
}
