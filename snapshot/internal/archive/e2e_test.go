//go:build e2e

package archive_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"filippo.io/age"

	"github.com/requorum/requorum/snapshot/internal/archive"
)

func pipe(t *testing.T, in []byte, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(in), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return out
}

func TestE2EBundleOpensWithStockTools(t *testing.T) {
	db, to, dir := read(t, samples+"plain.db"), sampleIdentity(t).Recipient(), t.TempDir()
	bundle := packed(t, archive.PackOptions{Bundle: true, Files: sampleFiles, Taken: noon, Recipients: []age.Recipient{to}})
	pipe(t, pipe(t, pipe(t, bundle, "age", "-d", "-i", samples+"test-only-identity.txt"), "zstd", "-d"), "tar", "-x", "-C", dir)

	var manifest struct {
		Version, Revision int
		SHA256            map[string]string
	}
	check(t, json.Unmarshal(read(t, filepath.Join(dir, "requorum-bundle.json")), &manifest))
	want := map[string][]byte{"snapshot.db": db}
	for _, f := range sampleFiles {
		want["files/"+f.Name] = f.Content
	}
	if manifest.Version != 1 || manifest.Revision != 6 || len(manifest.SHA256) != len(want) {
		t.Errorf("%+v", manifest)
	}
	for name, content := range want {
		if !bytes.Equal(read(t, filepath.Join(dir, name)), content) || manifest.SHA256[name] != fmt.Sprintf("%x", sha256.Sum256(content)) {
			t.Errorf("%s or its hash differs", name)
		}
	}
}

func TestE2EWhatStockToolsPackOpens(t *testing.T) {
	db := read(t, samples+"plain.db")
	dir := dirOf(t, item{"a.db", db})
	pipe(t, nil, "touch", "-d", "2026-03-04T12:00:00Z", filepath.Join(dir, "a.db"))
	for _, format := range []string{"gnu", "posix"} {
		content := pipe(t, nil, "tar", "-c", "--sparse", "--format", format, "-C", dir, ".")
		content = pipe(t, pipe(t, content, "zstd", "--long"), "age", "-a", "-r", sampleIdentity(t).Recipient().String())
		expected{format: "etcd snapshot in tar in zstd in age", taken: noon}.in(t, inputs(t, content)["file"], db)
	}
}

func TestE2EReceiveFromEtcd34(t *testing.T) { testReceive(t, "3.4") }
