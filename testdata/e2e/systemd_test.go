//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"
)

func TestSystemd(t *testing.T) {
	for version, layout := range map[string]string{"3.4": "debian", "3.5": "flags", "3.6": "config", "3.7": "wal"} {
		t.Run(version+"-"+layout, func(t *testing.T) {
			systemdCluster(t, 3, version, layout).recoverAndReboot("cp1")
		})
	}
}

func TestFiveMembersWithThreeLost(t *testing.T) {
	systemdCluster(t, 5, "3.6", "env").recoverAndReboot("cp1", "cp4")
}

func TestOnTheSurvivorAsRoot(t *testing.T) {
	c := systemdCluster(t, 3, "3.7", "env")
	for _, host := range c.members {
		c.sh(host, "install -m 600 -D /home/ops/.ssh/authorized_keys /root/.ssh/authorized_keys")
	}
	c.crashAllAndKeep("cp2")
	c.recoverOn("root", "cp2").recoveredFrom("cp2")
}

func TestAuthByCertificate(t *testing.T) {
	c := systemdCluster(t, 3, "3.5", "env")
	for _, command := range []string{"role add root", "user add root --no-password", "user grant-role root root", "user add client --no-password", "user grant-role client root", "auth enable"} {
		c.etcdctl("cp1", strings.Fields(command)...)
	}
	c.loseAllBut("cp1")
	c.recover("cp1").refused("--cert")
	c.recover("cp1", "--cacert", c.path("ca.crt"), "--cert", c.path("client.crt"), "--key", c.path("client.key")).recoveredFrom("cp1")
}
