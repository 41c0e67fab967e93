package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/requorum/requorum/testdata/etcdtest"
)

// BenchmarkSaveAgainstEtcdctl reports the time of a verified save as a multiple of etcdctl's, which verifies nothing.
func BenchmarkSaveAgainstEtcdctl(b *testing.B) {
	m, file := withBulk(b, 300), filepath.Join(b.TempDir(), "snapshot.db")
	programs := []string{"requorum", etcdtest.Binary(b, "3.6", "etcdctl")}
	var spent [2]time.Duration
	for b.Loop() {
		for i, program := range programs {
			began := time.Now()
			if out, err := exec.Command(program, "snapshot", "save", file, "--endpoints", m.ClientURL).CombinedOutput(); err != nil {
				b.Fatalf("%v\n%s", err, out)
			}
			spent[i] += time.Since(began)
			orPanic(0, os.Remove(file))
		}
	}
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "x-etcdctl")
}
