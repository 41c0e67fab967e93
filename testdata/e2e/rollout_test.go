//go:build linux && e2e

package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestRolloutOnSystemd(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.write("cp1")
	const inProcess = `tr '\0' '\n' </proc/$(pidof etcd)/environ`

	c.chapter("a misspelt setting is refused, though etcd would ignore its variable", func() {
		before := c.list(listRunning, c.members...)
		c.rollout("--set", "snapshot-cuont=5000").refused("no setting snapshot-cuont")
		before.checkUnchanged()
	})

	c.chapter("a member that does not come up is rolled back, and the others are left alone", func() {
		files, processes := c.list(listConfiguration, c.members...), c.list("pidof etcd", c.members...)
		r := c.rollout("--set", "heartbeat-interval=60000", "--timeout", "10s").mentions("rolled back", "should be at least")
		r.ends(exitFailed, "failed")
		tried := r.membersThatAre("rolled-back")
		if len(tried) != 1 || len(r.membersThatAre("pending")) != 2 {
			c.Fatalf("rolled back %v, want one member and two still pending", tried)
		}
		files.checkUnchanged()
		delete(processes.lines, tried[0])
		processes.checkUnchanged()
		c.checkWhole()
	})

	c.chapter("every member restarts with the new settings", func() {
		r := c.rollout("--set", "snapshot-count=5000", "--unset", "quota-backend-bytes")
		r.ends(exitOK, "rolled-out")
		for _, host := range c.members {
			variables := strings.Fields(c.sh(host, inProcess))
			if !slices.Contains(variables, "ETCD_SNAPSHOT_COUNT=5000") || !slices.Contains(variables, "ETCD_INITIAL_CLUSTER_STATE=existing") || slices.Contains(variables, "ETCD_QUOTA_BACKEND_BYTES=8589934592") {
				c.Errorf("etcd on %s runs with %v", host, variables)
			}
			c.sh(host, `grep -q '^# rig: a comment' /etc/etcd.env; grep -q QUOTA /var/lib/requorum/edits/`+decode[report](c, r.stdout.String()).Run+`/etc/etcd.env`)
		}
		c.checkWhole()
	})

	c.chapter("a file that says so already does not pass for a process that does", func() {
		c.sh("cp2", "sed -i s/COUNT=5000/COUNT=6000/ /etc/etcd.env")
		c.rollout("cp2", "--set", "snapshot-count=6000").ends(exitOK, "rolled-out")
		c.sh("cp2", inProcess+" | grep -qx ETCD_SNAPSHOT_COUNT=6000")
		c.rollout("cp2", "--set", "snapshot-count=6000").ends(exitOK, "nothing-to-do")
	})

	c.chapter("with one member down it refuses", func() {
		c.each("crash", "cp3")
		before := c.list(listRunning, "cp1", "cp2")
		c.rollout("cp1", "cp2", "--set", "snapshot-count=7000").refused("would cost the quorum", "down: cp3")
		before.checkUnchanged()
	})
}
