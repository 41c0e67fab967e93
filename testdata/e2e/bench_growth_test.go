//go:build linux && e2e && bench

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/requorum/requorum/testdata/etcdtest"
)

// sized is a cluster with a given number of keys, and the places for its backup and its restore.
type sized struct {
	*cluster
	file, restored string
	recoveries     outages
}

func clusterOfKeys(t *testing.T, keys int64) *sized {
	c, dir := systemdCluster(t, 3, "3.6", "env"), t.TempDir()
	c.startFrom(etcdtest.SnapshotOfKeys(t, "3.6", keys))
	if c.write("cp1"); c.countKeys() != keys {
		t.Fatalf("the cluster has %d keys", c.countKeys())
	}
	return &sized{cluster: c, file: filepath.Join(dir, "saved.db"), restored: filepath.Join(dir, "restored")}
}

// TestBenchTenTimesTheKeys keeps both clusters up, so that they can take turns.
func TestBenchTenTimesTheKeys(t *testing.T) {
	const title = "3 million keys against 300,000: "
	small, large := clusterOfKeys(t, 300_000), clusterOfKeys(t, 3_000_000)
	measure := func(name string, work func(*sized) time.Duration) {
		var ofSmall, ofLarge, mebibytes samples
		for range benchRuns() {
			peak := large.watchMemory() // over both, as watching takes processor time
			ofSmall.add(work(small))
			ofLarge.add(work(large))
			mebibytes = append(mebibytes, peak())
		}
		compare(title+name, ofLarge, ofSmall, 12)
		compare("the same, MiB of anonymous memory against the limit", mebibytes, samples{512}, 1)
	}
	measure("status", (*sized).timeStatus)
	measure("snapshot save", func(s *sized) time.Duration { return s.timeSave(binary, s.file) })
	measure("snapshot restore", func(s *sized) time.Duration {
		return s.timedOn(s.file, s.restored, binary, "snapshot", "restore", s.file, "--data-dir", s.restored)
	})
	large.must(errors.Join(os.Remove(large.file), os.RemoveAll(large.restored)))
	measure("three voters", func(s *sized) time.Duration {
		s.strike(3 * time.Second)
		took := s.timeRequorum()
		s.recoveries.add(took)
		return took.threeVoters
	})
	compare(title+"first write", large.recoveries.firstWrite, small.recoveries.firstWrite, 12)
}
