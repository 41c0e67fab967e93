//go:build linux && (e2e || soak)

package e2e

import "strings"

// startAdding begins "member add HOST --host cp1 --yes --json".
func (c *cluster) startAdding(host string, flags ...string) *run {
	c.Helper()
	return c.start(append([]string{"member", "add", host, "--host", "cp1", "--yes", "--json"}, flags...)...)
}

func (c *cluster) addMember(host string, flags ...string) *run {
	c.Helper()
	return c.startAdding(host, flags...).wait()
}

// authority is the CA of a systemd rig, whose key is on no host.
func (c *cluster) authority() []string {
	return []string{"--ca-cert", c.path("ca.crt"), "--ca-key", c.path("ca.key")}
}

// loseHosts cuts these hosts' power under load, and recovers cp1 as a cluster of one.
func (c *cluster) loseHosts(hosts ...string) {
	c.Helper()
	w := c.startWriter("cp1")
	c.each("off", hosts...)
	w.stop()
	c.recover("cp1", "--dead", strings.Join(hosts, ",")).mentions("member add "+hosts[0]).ends(exitDegraded, "degraded")
	c.checkVoters("cp1")
}

// blank replaces hosts, and has the operator accept their new keys.
func (c *cluster) blank(hosts ...string) {
	c.Helper()
	c.each("blank", hosts...)
	for _, host := range hosts {
		key := strings.Fields(c.sh(host, "cat /etc/ssh/ssh_host_ed25519_key.pub"))
		c.rig("bastion", "sh", "-ec", `sed -i "/^$0,/d" ~/.ssh/known_hosts; echo "$0,$1 $2 $3" >>~/.ssh/known_hosts`, host, address(host), key[0], key[1])
	}
}
