//go:build linux && e2e && bench

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/requorum/requorum/testdata/etcdtest"
)

// These print figures and never fail on one. They do fail when a recovery is wrong. See docs/performance.md.

const (
	megabyte = 1_000_000
	gigabyte = 1000 * megabyte
	// The script must be told every host, so requorum is told them too.
	allHosts = "cp1,cp2,cp3"
)

func TestBenchKubeadm(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.write("cp1")
	ours, script := c.race(func() {
		for _, host := range c.members {
			c.await("the API server on "+host, "kubectl", host, "get", "--raw=/readyz")
		}
		c.strike(10 * time.Second)
	})
	compare("kubeadm, small: first write", ours.firstWrite, script.firstWrite, 1)
	compare("kubeadm, small: API write", ours.apiWrite, script.apiWrite, 1)
	compare("kubeadm, small: three voters", ours.threeVoters, script.threeVoters, 0.75)
}

func TestBenchSystemd(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.write("cp1")
	small := repeat(c.timeStatus)
	c.fill(gigabyte)
	compare("status: 1 GB against small", repeat(c.timeStatus), small, 2)
	c.compareSnapshots()

	rewind := c.remember()
	ours, script := c.race(func() {
		rewind()
		c.strike(3 * time.Second)
	})
	compare("systemd, 1 GB: first write", ours.firstWrite, script.firstWrite, 0.7)
	compare("systemd, 1 GB: three voters", ours.threeVoters, script.threeVoters, 0.9)
}

// compareSnapshots races etcd's own tools.
func (c *cluster) compareSnapshots() {
	dir := c.TempDir()
	defer os.RemoveAll(dir) //nolint:errcheck // it only frees the disk early
	file, output := filepath.Join(dir, "saved.db"), filepath.Join(dir, "output")
	c.timeSave(binary, file)
	etcdctl, etcdutl := etcdtest.Binary(c, "3.6", "etcdctl"), etcdtest.Binary(c, "3.6", "etcdutl")
	var save, stockSave, restore, stockRestore, copying samples
	for range benchRuns() {
		save.add(c.timeSave(binary, output+".db"))
		stockSave.add(c.timeSave(etcdctl, output+".db"))
		restore.add(c.timedOn(file, output, binary, "snapshot", "restore", file, "--data-dir", output))
		stockRestore.add(c.timedOn(file, output, etcdutl, "snapshot", "restore", file, "--data-dir", output, "--bump-revision=1000000000", "--mark-compacted"))
		copying.add(c.timedOn(file, output, "sh", "-ec", `cp "$0" "$1"; sync "$1"`, file, output))
	}
	compare("snapshot save, 1 GB", save, stockSave, 1)
	compare("snapshot restore, 1 GB", restore, stockRestore, 0.65)
	compare("cp and fsync, against that same restore", copying, stockRestore, noTarget)
}

func TestBenchTenTimesTheData(t *testing.T) {
	var small, large growth
	t.Run("400MB", func(t *testing.T) { small = measureGrowth(t, 400*megabyte) })
	t.Run("4GB", func(t *testing.T) { large = measureGrowth(t, 4*gigabyte) })
	if small.keys == 0 || large.keys == 0 || t.Failed() {
		return
	}
	for i, work := range large.seconds {
		compare("4 GB against 400 MB: "+work.name, work.samples, small.seconds[i].samples, 12)
	}
	for i, work := range large.mebibytes {
		compare("the same, MiB of anonymous memory: "+work.name, work.samples, small.mebibytes[i].samples, float64(large.keys)/float64(small.keys))
	}
}

type named struct {
	name string
	samples
}

type growth struct {
	keys               int64
	seconds, mebibytes []named
}

func measureGrowth(t *testing.T, size int64) (g growth) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.fill(size)
	c.write("cp1")
	g.keys = c.countKeys()
	measure := func(name string, work func() time.Duration) {
		var seconds, mebibytes samples
		for range benchRuns() {
			peak := c.watchMemory()
			seconds.add(work())
			mebibytes = append(mebibytes, peak())
		}
		g.seconds, g.mebibytes = append(g.seconds, named{name, seconds}), append(g.mebibytes, named{name, mebibytes})
	}
	dir := t.TempDir()
	file, restored := filepath.Join(dir, "saved.db"), filepath.Join(dir, "restored")
	measure("status", c.timeStatus)
	measure("snapshot save", func() time.Duration { return c.timeSave(binary, file) })
	measure("snapshot restore", func() time.Duration {
		return c.timedOn(file, restored, binary, "snapshot", "restore", file, "--data-dir", restored)
	})
	c.must(errors.Join(os.Remove(file), os.RemoveAll(restored)))
	var recoveries outages
	measure("three voters", func() time.Duration {
		c.strike(3 * time.Second)
		took := c.timeRequorum()
		recoveries.add(took)
		return took.threeVoters
	})
	g.seconds = append(g.seconds, named{"first write", recoveries.firstWrite})
	return g
}

// race gives requorum and the script the same disaster in turn.
func (c *cluster) race(disaster func()) (ours, script outages) {
	tools := c.TempDir()
	for _, tool := range []string{"etcdctl", "etcdutl"} {
		c.must(os.WriteFile(filepath.Join(tools, tool), c.read(etcdtest.Binary(c, "3.6", tool)), 0o755))
	}
	path, err := filepath.Abs("tuned-script")
	c.must(err)
	for range benchRuns() {
		disaster()
		ours.add(c.timeRequorum())
		disaster()
		script.add(c.timeRecovery(append([]string{"env", "TOOLS=" + tools, path}, c.members...)...))
	}
	return ours, script
}

func (c *cluster) timeRequorum() outage {
	return c.timeRecovery(binary, "recover", "--host", allHosts, "--yes")
}

func (c *cluster) timeStatus() time.Duration {
	c.forgetRecoveries()
	c.warmData(c.members...)
	return c.timed("", binary, "status", "--host", "cp1")
}

// timeSave has requorum or etcdctl save cp1's data. They take the same flags.
func (c *cluster) timeSave(program, file string) time.Duration {
	c.warmData("cp1")
	return c.timed(file, program, "snapshot", "save", file, "--endpoints", "https://"+address("cp1")+":2379",
		"--cacert", c.path("ca.crt"), "--cert", c.path("client.crt"), "--key", c.path("client.key"))
}

// timed runs a command on the bastion, once its earlier output is gone and the disk is idle.
func (c *cluster) timed(output string, command ...string) time.Duration {
	c.Helper()
	c.must(os.RemoveAll(output))
	flushDisks()
	c.launch(command...).exits(exitOK)
	return time.Since(c.lastRun)
}

// timedOn is timed with the input in the page cache.
func (c *cluster) timedOn(input, output string, command ...string) time.Duration {
	c.Helper()
	c.must(exec.Command("cat", input).Run())
	return c.timed(output, command...)
}
