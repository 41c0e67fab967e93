//go:build linux && e2e && bench

package e2e

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const burstWrites = 12_000

// writeWhile writes as fast as the cluster lets some clients, each of which waits for its answer.
func (c *cluster) writeWhile(more func() bool) error {
	const writers, keysEach, valueBytes = 16, 100, 1000
	client := c.client("cp1")
	defer client.Close()
	var group errgroup.Group
	for writer := range writers {
		group.Go(func() (err error) {
			value := make([]byte, valueBytes)
			for i := 0; err == nil && more(); i++ {
				_, _ = rand.Read(value) // it cannot fail
				_, err = client.Put(c.Context(), fmt.Sprint(bulkPrefix, writer, "/", i%keysEach), string(value))
			}
			return err
		})
	}
	return group.Wait()
}

func (c *cluster) burst() time.Duration {
	var writes atomic.Int64
	began := time.Now()
	c.must(c.writeWhile(func() bool { return writes.Add(1) <= burstWrites }))
	return time.Since(began)
}

// burstsWithAndWithout gives the seconds that a burst would take. The machine's speed drifts by more than the streams
// cost, so the writes never stop, and the streams are paused and continued in short turns.
func (c *cluster) burstsWithAndWithout() (with, without samples) {
	const turns, turn = 4, 2 * time.Second
	var writes atomic.Int64
	var done atomic.Bool
	var writing errgroup.Group
	writing.Go(func() error { return c.writeWhile(func() bool { writes.Add(1); return !done.Load() }) })
	writesAfter := func(signal string, settling time.Duration) float64 {
		for _, host := range c.members {
			c.sh(host, "systemctl kill --signal="+signal+" requorum-stream")
		}
		time.Sleep(settling)
		before := writes.Load()
		time.Sleep(turn)
		return float64(writes.Load() - before)
	}
	for range benchRuns() {
		var paused, streamed float64
		for range turns {
			paused += writesAfter("STOP", 0)
			streamed += writesAfter("CONT", time.Second) // a stream first uploads what it has missed
		}
		without = append(without, burstWrites*turns*turn.Seconds()/paused)
		with = append(with, burstWrites*turns*turn.Seconds()/streamed)
	}
	done.Store(true)
	c.must(writing.Wait())
	return with, without
}

func TestBenchStreamToADirectory(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.installStreams("/var/backups/etcd", c.members, "--every=1s")
	c.burst()
	with, without := c.burstsWithAndWithout()
	compare("writes with a stream on each member, against none", with, without, 1/0.95)
}

func TestBenchStreamToS3(t *testing.T) {
	s := systemdCluster(t, 3, "3.6", "env").startStore()
	s.installStreams("--every=1s")
	time.Sleep(3 * time.Second) // for the last stream's first base
	s.awaitStored()
	before := s.endpointStatus("cp1").Header.Revision
	var writing time.Duration
	for range 6 {
		writing += s.burst()
	}
	s.awaitStored()
	base := decode[struct{ Revision int64 }](s.cluster, s.with(binary, "snapshot", "inspect", streamStore, "--json").stdout.String())
	if base.Revision > before {
		t.Fatal("a base was taken during the writes, so a restore would not replay them all")
	}
	replay := repeat(func() time.Duration {
		began := time.Now()
		s.with(binary, "snapshot", "restore", streamStore, "--to", "latest", "--data-dir", filepath.Join(t.TempDir(), "data")).exits(exitOK)
		return time.Since(began)
	})
	with, without := s.burstsWithAndWithout()
	peak := s.watchMemory() // watching takes processor time, so it has a burst of its own
	s.burst()
	mebibytes := samples{peak()}
	compare("the same, with SeaweedFS on etcd's two cores", with, without, noTarget)
	compare("a stream's MiB of anonymous memory, against the limit", mebibytes, samples{64}, 1)
	compare("snapshot restore --to latest, against making those writes", replay, samples{writing.Seconds()}, 0.1)
}
