package archive_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/klauspost/compress/zstd"

	"github.com/requorum/requorum/snapshot/internal/archive"
)

const samples = "../../../testdata/backups/"

var (
	noon        = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	sampleFiles = []archive.File{
		{Name: "etc/example/config.yaml", Mode: 0o644, Content: []byte("name: m1\n")},
		{Name: "etc/example/private", Mode: 0o600, Content: []byte("not a real key\n")},
	}
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func sampleIdentity(t testing.TB) *age.X25519Identity {
	t.Helper()
	identities, err := age.ParseIdentities(bytes.NewReader(read(t, samples+"test-only-identity.txt")))
	check(t, err)
	return identities[0].(*age.X25519Identity)
}

func options(t testing.TB) archive.Options {
	return archive.Options{Identities: []age.Identity{sampleIdentity(t)}, TempDir: t.TempDir()}
}

// item is a file to put in a directory or an archive.
type item struct {
	name    string
	content []byte
}

func dirOf(t testing.TB, items ...item) string {
	t.Helper()
	dir := t.TempDir()
	for _, i := range items {
		path := filepath.Join(dir, i.name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, i.content, 0o600))
	}
	return dir
}

func itemsIn(t testing.TB, dir string) (items []item) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			items = append(items, item{name, read(t, filepath.Join(dir, name))})
		}
		return err
	}))
	return items
}

func wantEmpty(t testing.TB, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

// inputs gives content as a file with a misleading name, and as a stream.
func inputs(t testing.TB, content []byte) map[string]archive.Input {
	return map[string]archive.Input{
		"file":   {Path: filepath.Join(dirOf(t, item{"backup.txt", content}), "backup.txt")},
		"stream": {Reader: bytes.NewReader(content), Size: int64(len(content))},
	}
}

func through(t testing.TB, content []byte, wrap func(io.Writer) (io.WriteCloser, error)) []byte {
	t.Helper()
	var buf bytes.Buffer
	w, err := wrap(&buf)
	check(t, err)
	_, err = w.Write(content)
	check(t, err)
	check(t, w.Close())
	return buf.Bytes()
}

func gzipped(t testing.TB, content []byte) []byte {
	return through(t, content, func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) })
}

func zstded(t testing.TB, content []byte) []byte {
	return through(t, content, func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) })
}

func sealed(t testing.TB, content []byte, to age.Recipient) []byte {
	return through(t, content, func(w io.Writer) (io.WriteCloser, error) { return age.Encrypt(w, to) })
}

func armored(t testing.TB, content []byte) []byte {
	return through(t, content, func(w io.Writer) (io.WriteCloser, error) { return armor.NewWriter(w), nil })
}

func tarred(t testing.TB, items ...item) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, i := range items {
		check(t, w.WriteHeader(&tar.Header{Name: i.name, Mode: 0o600, Size: int64(len(i.content)), ModTime: noon}))
		_, err := w.Write(i.content)
		check(t, err)
	}
	check(t, w.Close())
	return buf.Bytes()
}

// tarHeader is the start of a tar.
func tarHeader(t testing.TB, h tar.Header) []byte {
	t.Helper()
	var buf bytes.Buffer
	check(t, tar.NewWriter(&buf).WriteHeader(&h))
	return buf.Bytes()
}

func zipped(t testing.TB, modified time.Time, items ...item) []byte {
	t.Helper()
	var buf bytes.Buffer
	w := zip.NewWriter(&buf)
	for _, i := range items {
		f, err := w.CreateHeader(&zip.FileHeader{Name: i.name, Method: zip.Deflate, Modified: modified})
		check(t, err)
		_, err = f.Write(i.content)
		check(t, err)
	}
	check(t, w.Close())
	return buf.Bytes()
}

func packed(t testing.TB, opts archive.PackOptions) []byte {
	t.Helper()
	var buf bytes.Buffer
	check(t, archive.Pack(t.Context(), &buf, samples+"plain.db", opts))
	return buf.Bytes()
}
