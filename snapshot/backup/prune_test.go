package backup_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/requorum/requorum/snapshot/backup"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write(content))
	must(0, w.Close())
	return out.Bytes()
}

func tarred(name string, content []byte) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(0, w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}))
	must(w.Write(content))
	must(0, w.Close())
	return out.Bytes()
}

func zipped(content []byte) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must(must(w.Create("entry")).Write(content))
	must(0, w.Close())
	return out.Bytes()
}

func sealed(recipient string, content []byte) []byte {
	var out bytes.Buffer
	w := must(age.Encrypt(&out, must(age.ParseX25519Recipient(recipient))))
	must(w.Write(content))
	must(0, w.Close())
	return out.Bytes()
}

func keepLast(count int) backup.PruneOptions {
	return backup.PruneOptions{Policy: backup.Policy{Last: count}}
}

func TestPruneRemovesOnlyWhatIsSurelyABackup(t *testing.T) {
	dir := t.TempDir()
	recipient, identity := newKey(t)
	stranger, _ := newKey(t)
	notes := []byte("somebody's notes")
	kept := map[string][]byte{
		ownName(0, ".db"):     sample(t),
		ownName(7, ".db.zst"): notes,
		"notes.db":            notes,
		"empty.db":            nil,
		"etcd-site.tar.gz":    gzipped(tarred("index.html", notes)),
		"etcd.log.zst":        must(zstd.NewWriter(nil)).EncodeAll(notes, nil),
		"etcd-passwords.age":  sealed(stranger, notes),
		"etcd-notes.age":      sealed(recipient, notes),
		"locked.db.age":       sealed(stranger, sample(t)),
		"whole-server.tar.gz": gzipped(tarred("root/etcd.db", sample(t))),
		"handover.zip":        zipped(sample(t)),
		"db":                  sample(t)[:len(sample(t))-32],
		"cut.db":              sample(t)[:8192],
	}
	removed := map[string][]byte{
		ownName(1, ".db"):                  sample(t),
		ownName(2, ".db"):                  sample(t)[:8192],
		ownName(3, ".db.age"):              sealed(stranger, sample(t)),
		"nightly.db":                       sample(t),
		"nightly.db.gz":                    gzipped(sample(t)),
		"nightly.age":                      sealed(recipient, sample(t)),
		"etcd-snapshot-cp1-1600000000.zip": zipped(sample(t)),
	}
	want := []string{"latest.db", "older"}
	for name, content := range kept {
		place(t, dir, name, 50, content)
		want = append(want, name)
	}
	for name, content := range removed {
		place(t, dir, name, 50, content)
	}
	check(t, os.Symlink(ownName(0, ".db"), filepath.Join(dir, "latest.db")))
	check(t, os.Mkdir(filepath.Join(dir, "older"), 0o700))
	place(t, dir, "older/"+ownName(99, ".db"), 99, sample(t))
	must(backup.Prune(t.Context(), dir, keepLast(1), backup.Options{IdentityFiles: []string{identity}}))
	checkHolds(t, dir, want...)
	checkHolds(t, filepath.Join(dir, "older"), ownName(99, ".db"))
}

func TestPruneKeepsTheNewestGoodBackupAndAllThatAreNewer(t *testing.T) {
	dir := t.TempDir()
	stranger, _ := newKey(t)
	flipped := bytes.Clone(sample(t))
	flipped[len(flipped)/2]++
	future := ownName(-24*365*100, ".db")
	place(t, dir, future, 0, sample(t))
	place(t, dir, ownName(1, ".db"), 0, flipped)
	place(t, dir, ownName(2, ".db.age"), 0, sealed(stranger, sample(t)))
	if _, err := backup.Prune(t.Context(), dir, keepLast(1), backup.Options{}); !errors.Is(err, backup.ErrNoGoodBackup) {
		t.Errorf("with no good backup: %v", err)
	}
	for hours := 3; hours < 7; hours++ {
		place(t, dir, ownName(hours, ".db"), 0, sample(t))
	}
	must(backup.Prune(t.Context(), dir, keepLast(2), backup.Options{}))
	checkHolds(t, dir, future, ownName(1, ".db"), ownName(2, ".db.age"), ownName(3, ".db"), ownName(4, ".db"))
}

func TestPruneAfterASaveNeedsNoPrivateKey(t *testing.T) {
	dir := t.TempDir()
	recipient, _ := newKey(t)
	future := ownName(-24*365*100, ".db.age")
	for _, name := range []string{future, ownName(1, ".db.age"), ownName(2, ".db.age")} {
		place(t, dir, name, 0, sealed(recipient, sample(t)))
	}
	draft := draftOf(t, sample(t), dir, backup.Form{Recipients: []string{recipient}}, backup.Options{})
	entry := must(draft.Publish(t.Context(), nil))
	must(draft.Prune(t.Context(), backup.Policy{Last: 1}))
	check(t, draft.Close())
	checkHolds(t, dir, future, filepath.Base(entry.Name))
}

func TestPruneStopsIfWhatItKeepsHasGone(t *testing.T) {
	dir := t.TempDir()
	place(t, dir, ownName(1, ".db"), 0, sample(t))
	place(t, dir, ownName(2, ".db"), 0, sample(t))
	options := keepLast(1)
	options.Confirm = func(plan backup.Pruning) error { return os.Remove(plan.Backups[0].Name) }
	if _, err := backup.Prune(t.Context(), dir, options, backup.Options{}); err == nil {
		t.Error("no error")
	}
	checkHolds(t, dir, ownName(2, ".db"))
}

// emptyAndOld returns snapshots of one etcd: before any write, and at a revision below sample's.
func emptyAndOld(t *testing.T) (empty, old []byte) {
	client := etcdtest.NewCluster(t, "3.6", 1)[0].Client()
	take := func() []byte {
		stream := must(client.Snapshot(t.Context()))
		defer stream.Close()
		return must(io.ReadAll(stream))
	}
	empty = take()
	must(client.Put(t.Context(), "/key", "old"))
	return empty, take()
}

func TestPruneIsNotMisledByANewFileWithWorseData(t *testing.T) {
	empty, old := emptyAndOld(t)
	for name, newest := range map[string][]byte{"copied-in.db": old, ownName(0, ".db"): empty} {
		dir := t.TempDir()
		place(t, dir, name, 0, newest)
		place(t, dir, ownName(1, ".db"), 1, sample(t))
		place(t, dir, ownName(2, ".db"), 2, old)
		must(backup.Prune(t.Context(), dir, keepLast(1), backup.Options{}))
		checkHolds(t, dir, name, ownName(1, ".db"))
	}
}
