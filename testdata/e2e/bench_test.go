//go:build linux && e2e && bench

package e2e

import (
	"cmp"
	"crypto/sha256"
	"io"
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
	var parts floorParts
	ours, script := c.race(parts.timer(c), func() {
		for _, host := range c.members {
			c.await("the API server on "+host, "kubectl", host, "get", "--raw=/readyz")
		}
		c.strike(10 * time.Second)
	})
	floor := parts.firstWrite(c, ours)
	compareWithFloor("kubeadm, small: first write", ours.firstWrite, script.firstWrite, 1, floor)
	apiStart := min(ours.apiWrite.median()-ours.firstWrite.median(), script.apiWrite.median()-script.firstWrite.median())
	compareWithFloor("kubeadm, small: API write", ours.apiWrite, script.apiWrite, 1, floor+apiStart)
	// A small joiner's time is that of its pod's start, and the leader sees the joiner only after that.
	floor += 2*ours.step("start:cp3").median() + admissionSeconds
	compareWithFloor("kubeadm, small: three voters", ours.threeVoters, script.threeVoters, 0.65, floor)
	compare("kubeadm, small: three voters to exit, against 8 s", ours.afterVoters, samples{8}, 1)
}

func TestBenchSystemd(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.write("cp1")
	small := repeat(c.timeStatus)
	c.fill(gigabyte)
	compare("status: 1 GB against small", repeat(c.timeStatus), small, 2)
	c.compareSnapshots()

	ours, script, floor := c.raceFromTheSameData()
	compareWithFloor("systemd, 1 GB on ext4: first write", ours.firstWrite, script.firstWrite, 0.7, floor)
	join := ours.step("start:cp3").median() // the second join is etcd's work alone, with no proof beside it
	floor += max(join, admissionSeconds) + join
	compareWithFloor("systemd, 1 GB on ext4: three voters", ours.threeVoters, script.threeVoters, 0.8, floor)
}

func TestBenchXFS(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "xfs")
	c.fill(gigabyte)
	ours, script, floor := c.raceFromTheSameData()
	compareWithFloor("systemd, 1 GB on XFS: first write", ours.firstWrite, script.firstWrite, 0.5, floor)
}

func (c *cluster) raceFromTheSameData() (ours, script outages, floorOfFirstWrite float64) {
	rewind := c.remember()
	var parts floorParts
	ours, script = c.race(parts.timer(c), func() {
		rewind()
		c.strike(3 * time.Second)
	})
	return ours, script, parts.firstWrite(c, ours)
}

func TestBenchSlowLink(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.write("cp1")
	// What the bastion itself sends and takes passes its side of the bridge. What the hosts send each other does not.
	carried := func() float64 {
		counters := decode[[]struct {
			Stats64 struct{ Rx, Tx struct{ Bytes float64 } }
		}](c, c.rig("bastion", "ip", "-json", "-stats", "link", "show", "br0"))[0].Stats64
		return (counters.Rx.Bytes + counters.Tx.Bytes) / (1 << 20)
	}
	mebibytes := func() samples {
		c.strike(time.Second)
		before := carried()
		c.recover(allHosts).ends(exitOK, "recovered")
		return samples{carried() - before}
	}
	compare("MiB over the link in a recovery, against 50", mebibytes(), samples{50}, 1)

	c.rig("bastion", "tc", "qdisc", "add", "dev", "br0", "root", "tbf", "rate", "10mbit", "burst", "32k", "latency", "100ms")
	ours, script := c.race(func() {}, func() { c.strike(time.Second) }) // the link's speed does not drift
	floor := c.timeBareUpload().Seconds() + ours.step("start:cp1").median()
	compareWithFloor("10 Mbit/s, small: first write", ours.firstWrite, script.firstWrite, 1, floor)

	for _, host := range c.members {
		c.installBinary(host)
	}
	compare("MiB over the link with requorum installed, against 1", mebibytes(), samples{1}, 1)
	installed := repeat(func() time.Duration {
		c.strike(time.Second)
		return c.timeRequorum().firstWrite
	})
	compare("10 Mbit/s, small, requorum installed: first write", installed, script.firstWrite, noTarget)
}

// TestHashOneFile is the program that makes one SHA-256 pass, with the code and the GODEBUG that requorum has.
func TestHashOneFile(t *testing.T) {
	file, err := os.Open(cmp.Or(os.Getenv("BENCH_FILE"), binary))
	if err == nil {
		_, err = io.CopyBuffer(sha256.New(), struct{ io.Reader }{file}, make([]byte, 512<<10))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// compareSnapshots races etcd's own tools.
func (c *cluster) compareSnapshots() {
	dir := c.TempDir()
	defer os.RemoveAll(dir) //nolint:errcheck // it only frees the disk early
	file, output := filepath.Join(dir, "saved.db"), filepath.Join(dir, "output")
	c.timeSave(binary, file)
	etcdctl, etcdutl := etcdtest.Binary(c, "3.6", "etcdctl"), etcdtest.Binary(c, "3.6", "etcdutl")
	self, err := os.Executable()
	c.must(err)
	var save, stockSave, stockRestore, copying samples
	var restore, hashing [2]samples
	for range benchRuns() {
		save.add(c.timeSave(binary, output+".db"))
		stockSave.add(c.timeSave(etcdctl, output+".db"))
		stockRestore.add(c.timedOn(file, output, etcdutl, "snapshot", "restore", file, "--data-dir", output, "--bump-revision=1000000000", "--mark-compacted"))
		copying.add(c.timedOn(file, output, "sh", "-ec", `cp "$0" "$1"; sync "$1"`, file, output))
		for i, debug := range []string{"GODEBUG=", "GODEBUG=cpu.sha=off"} {
			restore[i].add(c.timedOn(file, output, "env", debug, binary, "snapshot", "restore", file, "--data-dir", output))
			hashing[i].add(c.timedOn(file, output, "env", debug, "BENCH_FILE="+file, self, "-test.run=^TestHashOneFile$"))
		}
	}
	compare("snapshot save, 1 GB, against etcdctl", save, stockSave, 1)
	compare("snapshot restore, 1 GB, against etcdutl", restore[0], stockRestore, noTarget)
	for i, instructions := range []string{"with", "without"} {
		floor, name := copying, "a synced copy"
		if hashing[i].median() > floor.median() {
			floor, name = hashing[i], "one SHA-256 pass"
		}
		work := "snapshot restore, 1 GB, " + instructions + " SHA instructions, against " + name
		compareWithFloor(work, restore[i], floor, 1.2, floor.median())
	}
}

// race gives requorum and the script the same disaster in turn. between runs on the cluster that requorum has left.
func (c *cluster) race(between, disaster func()) (ours, script outages) {
	tools := c.TempDir()
	for _, tool := range []string{"etcdctl", "etcdutl"} {
		c.must(os.WriteFile(filepath.Join(tools, tool), c.read(etcdtest.Binary(c, "3.6", tool)), 0o755))
	}
	path, err := filepath.Abs("tuned-script")
	c.must(err)
	for range benchRuns() {
		disaster()
		ours.add(c.timeRequorum())
		between()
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
