package snapshot_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

// BenchmarkLarge is for profiles, with etcdutl as its yardstick.
func BenchmarkLarge(b *testing.B) {
	const size = 300 << 20
	file := snapshot.Source{File: etcdtest.LargeSnapshot(b, "3.7", size)}
	m := etcdtest.NewMember(b, "3.7", "m1")
	m.Restore(file.File)
	rewind := keepDatabase(b, dirsOf(m))
	etcdtest.Cluster{m}.Start()
	client := m.Client()
	fill(b, client, "tail", 100, 1000)
	check(b, client.Close())
	m.Kill()
	rewind()
	disk, out := snapshot.Source{Dirs: dirsOf(m)}, filepath.Join(b.TempDir(), "out")
	dst := scratchTarget(b)
	dst.Dirs.Member = filepath.Join(out, "member")

	run := func(name string, work func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			var cpu time.Duration
			defer func() { b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op") }()
			for b.Loop() {
				before := processorTime(b)
				work(b)
				cpu += processorTime(b) - before
				b.StopTimer()
				check(b, os.RemoveAll(out))
				b.StartTimer()
			}
		})
	}
	run("etcdutl", func(b *testing.B) {
		etcdtest.Run(b, "3.7", "etcdutl", "snapshot", "restore", file.File, "--data-dir", out, "--bump-revision=1000000000", "--mark-compacted")
	})
	run("RestoreMember", func(b *testing.B) {
		must(snapshot.RestoreMember(b.Context(), file, snapshot.MemberTarget{DataDir: out}))(b)
	})
	run("RestoreFile", func(b *testing.B) { must(snapshot.Restore(b.Context(), file, dst))(b) })
	run("RestoreDisk", func(b *testing.B) { must(snapshot.Restore(b.Context(), disk, dst))(b) })
	run("Inspect", func(b *testing.B) { inspect(b, file) })
	run("List", func(b *testing.B) { must(snapshot.List(b.Context(), file))(b) })
}

// processorTime counts finished children too. Unlike the clock, it means something on a busy machine.
func processorTime(t testing.TB) (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		check(t, syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
