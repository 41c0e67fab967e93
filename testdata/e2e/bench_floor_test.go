//go:build linux && e2e && bench

package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

// A floor is the sum of the parts of a recovery that must follow each other, with every check left out.
// The parts here are timed with stock tools.

// timeBareUpload has ssh carry the agent, compressed beforehand, to every host at once.
func (c *cluster) timeBareUpload() time.Duration {
	c.Helper()
	packed := filepath.Join(c.TempDir(), "agent.gz")
	c.must(exec.Command("sh", "-ec", `gzip -c "$0" >"$1"`, binary, packed).Run())
	const upload = `for host; do ssh "$host" 'gzip -dc >/tmp/bare-agent && rm /tmp/bare-agent' <"$0" & jobs+=($!); done
		for job in "${jobs[@]}"; do wait "$job"; done`
	return c.timed("", append([]string{"bash", "-ec", upload, packed}, c.members...)...)
}

// timeBareCopy copies cp1's database within its file system, as any recovery must that keeps the old data whole.
func (c *cluster) timeBareCopy() time.Duration {
	c.Helper()
	c.warmData("cp1")
	flushDisks()
	defer c.sh("cp1", "rm /var/lib/etcd/bare-copy")
	began := time.Now()
	c.sh("cp1", "cd /var/lib/etcd; cp --reflink=auto member/snap/db bare-copy; sync bare-copy")
	return time.Since(began)
}

var finishedStep = regexp.MustCompile(`done +(\S+) \(([0-9.ms]+)\)`)

// stepTimes reads from requorum's output how long each step took.
func stepTimes(output string) map[string]time.Duration {
	steps := map[string]time.Duration{}
	for _, match := range finishedStep.FindAllStringSubmatch(output, -1) {
		steps[match[1]], _ = time.ParseDuration(match[2])
	}
	return steps
}

// admissionSeconds is how long every voter must have been connected before etcd admits another member.
const admissionSeconds = 5

// floorParts are timed between the runs that they are compared with, because the machine's speed drifts.
type floorParts struct{ upload, copying samples }

func (f *floorParts) timer(c *cluster) func() {
	return func() {
		f.upload.add(c.timeBareUpload())
		f.copying.add(c.timeBareCopy())
	}
}

// firstWrite is the agent's upload, one copy of the database, and etcd's start on that copy.
func (f *floorParts) firstWrite(c *cluster, ours outages) float64 {
	start := ours.step("start:cp1")
	c.Logf("the floor: upload %s, copy %s, start %s", f.upload, f.copying, start)
	// requorum syncs a copy as it grows, and so can beat cp and sync.
	return f.upload.median() + min(f.copying.median(), ours.step("restore").median()) + start.median()
}
