package backup_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/snapshot/backup"
	"github.com/requorum/requorum/testdata/etcdtest"
)

const sampleKeys = 20

var sampleSnapshot []byte

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// snapshotOf returns what a real etcd sends once it holds sampleKeys values of this size.
func snapshotOf(t testing.TB, valueBytes int) []byte {
	client := etcdtest.NewCluster(t, "3.6", 1)[0].Client()
	for i := range sampleKeys {
		must(client.Put(t.Context(), fmt.Sprint("/key/", i), string(bytes.Repeat([]byte{byte(i)}, valueBytes))))
	}
	stream := must(client.Snapshot(t.Context()))
	defer stream.Close()
	return must(io.ReadAll(stream))
}

// sample is for tests that do not run in parallel.
func sample(t testing.TB) []byte {
	if sampleSnapshot == nil {
		sampleSnapshot = snapshotOf(t, 1000)
	}
	return sampleSnapshot
}

func draftOf(t testing.TB, content []byte, dest string, form backup.Form, options backup.Options) *backup.Draft {
	t.Helper()
	draft, err := backup.Create(t.Context(), dest, form, options)
	check(t, err)
	t.Cleanup(func() { check(t, draft.Close()) })
	_, err = draft.Receive(t.Context(), bytes.NewReader(content))
	check(t, err)
	return draft
}

func save(t testing.TB, content []byte, dest string, form backup.Form, options backup.Options, files ...backup.File) backup.Entry {
	t.Helper()
	draft := draftOf(t, content, dest, form, options)
	entry, err := draft.Publish(t.Context(), files)
	check(t, err)
	check(t, draft.Close())
	return entry
}

func checkOpensAs(t testing.TB, name string, options backup.Options, want []byte) *backup.Backup {
	t.Helper()
	b, err := backup.Open(t.Context(), name, options)
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	if got := must(os.ReadFile(must(b.SnapshotFile(t.Context())))); !bytes.Equal(got, want) {
		t.Fatalf("%s opens as %d bytes that are not the %d saved", name, len(got), len(want))
	}
	if keys := must(snapshot.Inspect(t.Context(), b.Source)).Keys; keys != sampleKeys {
		t.Fatalf("%s has %d keys", name, keys)
	}
	return b
}

func newKey(t testing.TB) (recipient, identityFile string) {
	identity := must(age.GenerateX25519Identity())
	identityFile = filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(identityFile, []byte(identity.String()+"\n"), 0o600))
	return identity.Recipient().String(), identityFile
}

var noon = time.Date(2024, 3, 20, 12, 0, 0, 0, time.UTC)

// ownName is the name of a backup saved this many hours before noon.
func ownName(hoursAgo int, extension string) string {
	return "etcd-" + noon.Add(-time.Duration(hoursAgo)*time.Hour).Format("20060102T150405.000Z") + "-00aa" + extension
}

func place(t testing.TB, dir, name string, hoursAgo int, content []byte) {
	path, when := filepath.Join(dir, name), noon.Add(-time.Duration(hoursAgo)*time.Hour)
	check(t, os.WriteFile(path, content, 0o600))
	check(t, os.Chtimes(path, when, when))
}

func checkHolds(t testing.TB, dir string, want ...string) {
	t.Helper()
	var names []string
	for _, entry := range must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	if slices.Sort(want); !slices.Equal(names, want) {
		t.Fatalf("the directory holds\n%q, want\n%q", names, want)
	}
}
