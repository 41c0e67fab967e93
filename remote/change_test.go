package remote_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/requorum/requorum/remote"
)

// untouched supervises an etcd that the test neither starts nor stops.
type untouched struct{ remote.Supervisor }

func TestStageBackupNeedsNoProgress(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	config, backup := filepath.Join(dir, "etcd.yaml"), filepath.Join(dir, "backup.db")
	check(os.WriteFile(config, []byte("name: m1\ndata-dir: "+dir+"/data\n"), 0o600))
	check(os.WriteFile(backup, []byte("a database"), 0o600))
	host, err := remote.Sandbox(config, untouched{})
	check(err)
	defer host.Close()
	check(host.Lock(t.Context(), "a test"))

	staged, err := host.StageBackup(t.Context(), "run", backup, nil)
	check(err)
	if got, err := os.ReadFile(staged); string(got) != "a database" {
		t.Errorf("the copy holds %q, %v", got, err)
	}
}
