//go:build linux && (e2e || soak)

package e2e

// Stories that more than one test tells.

// recoverAndReboot is the main job on systemd, with the wiped members crash-looping as they do in the field.
func (c *cluster) recoverAndReboot(survivors ...string) {
	checkWatchCompacted := c.openWatch(survivors[0])
	comments := c.list("grep -rh '^# rig:' /etc/etcd* /etc/default /etc/systemd/system/etcd* 2>/dev/null | grep .", c.members...)
	c.loseAllBut(survivors...)
	c.restartEtcd(c.others(survivors...)...)
	c.checkStatus(survivors[0], "quorum-lost")

	c.recover(survivors[0]).recovered()
	checkWatchCompacted()
	comments.checkUnchanged()
	c.checkNothingToDo()

	c.write(c.members[len(c.members)-1])
	c.reboot(c.members...)
	c.awaitHealthy(c.members...)
	c.checkWhole()
}

func (c *cluster) checkNothingToDo() {
	c.Helper()
	before := c.list(listRunning, c.members...)
	if got := c.checkStatus("cp2", "healthy"); len(got.Members) != len(c.members) {
		c.Errorf("status lists %+v, want %q", got.Members, c.members)
	}
	c.recover("cp1").ends(exitOK, "nothing-to-do")
	before.checkUnchanged()
}

// behindJumpHost runs the tool while the bastion can reach no port of any member.
func (c *cluster) behindJumpHost(tool func(jump string) *run) *run {
	c.Helper()
	c.rig("add", "cp7")
	for _, host := range c.members {
		defer c.rejectBastion(host)()
	}
	return tool("cp7").wait()
}
