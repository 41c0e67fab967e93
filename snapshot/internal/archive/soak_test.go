//go:build soak

package archive_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/snapshot/internal/archive"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func anonymousMiB(t *testing.T) int {
	_, line, _ := bytes.Cut(read(t, "/proc/self/status"), []byte("RssAnon:"))
	var kib int
	_, err := fmt.Sscan(string(line), &kib)
	check(t, err)
	return kib >> 10
}

func withinMemory(t *testing.T, what string, work func() error) {
	t.Helper()
	const limitMiB = 488 // 512 MB
	debug.FreeOSMemory()
	done, peak := make(chan error), 0
	go func() { done <- work() }()
	for {
		select {
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, anonymousMiB(t))
		case err := <-done:
			check(t, err)
			if t.Logf("%s: %d MiB", what, peak); peak >= limitMiB {
				t.Errorf("%s took more than %d MiB of anonymous memory", what, limitMiB)
			}
			return
		}
	}
}

func TestFourGigabytesInLittleMemory(t *testing.T) {
	ctx, src := t.Context(), snapshot.Source{File: etcdtest.LargeSnapshot(t, "3.6", 4<<30)}
	var summary snapshot.Summary
	withinMemory(t, "Pack and Unpack", func() error {
		r, w := io.Pipe()
		defer func() { _ = r.Close() }()
		pack := archive.PackOptions{Bundle: true, Recipients: []age.Recipient{sampleIdentity(t).Recipient()}}
		go func() { w.CloseWithError(archive.Pack(ctx, w, src.File, pack)) }()
		c, err := archive.Unpack(ctx, archive.Input{Reader: r}, options(t))
		if err != nil {
			return err
		}
		return c.Close()
	})
	withinMemory(t, "Inspect", func() (err error) {
		summary, err = snapshot.Inspect(ctx, src)
		return err
	})
	m := etcdtest.NewMember(t, "3.6", "m1", "--quota-backend-bytes=-1", "--backend-batch-interval=1h")
	withinMemory(t, "RestoreMember", func() error {
		_, err := snapshot.RestoreMember(ctx, src, snapshot.MemberTarget{Name: m.Name, DataDir: m.DataDir, PeerURLs: []string{m.PeerURL}, Bump: new(int64(0))})
		return err
	})
	etcdtest.Cluster{m}.Start()
	client := m.Client()
	_, err := client.Put(ctx, "only in the log", "")
	check(t, err)
	check(t, client.Close())
	m.Kill()
	disk := snapshot.Source{Dirs: snapshot.Dirs{Member: m.MemberDir()}, TempDir: t.TempDir()}

	withinMemory(t, "List and Diff", func() error {
		before, err := snapshot.List(ctx, src)
		if err != nil {
			return err
		}
		after, err := snapshot.List(ctx, disk)
		if err == nil && snapshot.Diff(before, after).Counts != (snapshot.Counts{Added: 1}) {
			t.Error("the difference is not the one key")
		}
		return err
	})
	check(t, os.Remove(src.File))
	withinMemory(t, "Restore", func() error {
		dst := snapshot.Target{Dirs: snapshot.Dirs{Member: filepath.Join(t.TempDir(), "member")}, Name: m.Name, PeerURLs: []string{m.PeerURL}, QuotaBytes: -1}
		restored, err := snapshot.Restore(ctx, disk, dst)
		if restored.Salvage.Keys != summary.Keys+1 || restored.Salvage.Replayed == 0 {
			t.Errorf("restored %+v from %d keys", restored, summary.Keys)
		}
		return err
	})
}
