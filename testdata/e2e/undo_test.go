//go:build linux && e2e

package e2e

import (
	"maps"
	"strings"
	"testing"
)

func TestUndo(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "wal")
	c.crashAllAndKeep("cp1")
	before, oldWrites := c.list(listFiles, c.members...), maps.Clone(c.acknowledged)

	c.chapter("of a killed run", func() {
		c.startRecovery("cp1").killAt("done set-aside")
		c.requorum("undo", "--host", "cp2", "--yes").exits(exitOK)
		before.checkUnchanged()
		c.checkStopped(c.members...)
	})

	c.chapter("after new writes", func() {
		c.recover("cp1").recoveredFrom("cp1")
		c.write("cp2")
		recovered := c.list(listRunning, c.members...)
		c.requorum("undo", "--host", "cp1", "--yes").exits(exitRefused).mentions("--accept-data-loss")
		recovered.checkUnchanged()

		c.requorum("undo", "--host", "cp1", "--yes", "--accept-data-loss").exits(exitOK)
		before.checkUnchanged()
		c.checkStopped(c.members...)
		c.acknowledged = oldWrites
	})

	c.recover("cp1").recoveredFrom("cp1")
}

func TestOldDataIsKeptUntilCleaned(t *testing.T) {
	c := systemdCluster(t, 3, "3.4", "mount")
	c.crashAllAndKeep("cp1")
	database := c.sh("cp1", "b2sum </var/lib/etcd/member/snap/db | cut -d ' ' -f 1")
	kept := func() bool {
		return strings.Contains(c.sh("cp1", "find /var/lib -path '*requorum/*' -name db -exec b2sum {} +"), database)
	}
	id := c.recover("cp1").recoveredFrom("cp1").Run
	if id == "" {
		c.Fatal("the report names no run")
	}

	c.requorum("runs", "list", "--host", "cp2", "--json").exits(exitOK).mentions(id)
	c.requorum("runs", "show", id, "--host", "cp2", "--json").exits(exitOK).mentions(id, "cp1")
	c.requorum("runs", "clean", "--host", "cp2").exits(exitRefused)
	if !kept() {
		c.Fatal("cp1's old database is gone")
	}
	c.requorum("runs", "clean", "--host", "cp2", "--yes").exits(exitOK)
	if kept() {
		c.Error("cp1's old database is still there")
	}
	c.checkWhole()
	for _, host := range c.members {
		c.await("the agent to leave "+host, "on", host, "sh", "-c", "! ls -l /proc/*/exe 2>/dev/null | grep requorum")
	}
}
