//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"
)

// move gives these hosts their other address, across a power cut.
func (c *cluster) move(hosts ...string) (old []string) {
	c.Helper()
	for _, host := range hosts {
		old = append(old, address(host))
		c.sh(host, "sync")
		c.rig("move", host)
		movedHosts[host] = !movedHosts[host]
	}
	for _, host := range c.members {
		for i, moved := range hosts {
			c.sh(host, "sed 's/^"+old[i]+" /"+address(moved)+" /' /etc/hosts >/root/hosts; cat /root/hosts >/etc/hosts")
		}
	}
	return old
}

// checkNoFileHas searches the host's configuration and the names in its certificates.
func (c *cluster) checkNoFileHas(addresses []string, hosts ...string) {
	c.Helper()
	const files = "/etc/etcd.env /etc/kubernetes/*.conf /etc/kubernetes/manifests /var/lib/kubelet/kubeadm-flags.env"
	for _, host := range hosts {
		if found := c.sh(host, "grep -rlswF -e "+strings.Join(addresses, " -e ")+" "+files+" || true"); found != "" {
			c.Errorf("on %s these have an old address:\n%s", host, found)
		}
	}
}

const listMovedFiles = listCertificates + "; cat /etc/etcd.env /etc/kubernetes/manifests/*.yaml 2>/dev/null | b2sum -l 64"

func (c *cluster) curesMoves(flags ...string) {
	const all = "cp1,cp2,cp3"
	c.Cleanup(func() { clear(movedHosts) })
	c.write("cp1")
	keys := c.list(listKeys, c.members...)

	c.chapter("a single host", func() {
		id := c.endpointStatus("cp3").Header.MemberID
		old := c.move("cp3")
		c.awaitHealthy("cp1", "cp2")
		running := c.list("pidof etcd", "cp1", "cp2")
		c.recover(all, flags...).recovered()
		running.checkUnchanged()
		if c.checkNoFileHas(old, "cp3"); c.endpointStatus("cp3").Header.MemberID != id {
			c.Error("cp3 was replaced, not corrected in place")
		}
	})

	c.chapter("all three, with no file edited", func() {
		if c.layout == "kubeadm" {
			c.kubectl("cp1", "patch", "configmap", "kubeadm-config", "-p", `{"data":{"note":"https://`+address("cp1")+`:6443"}}`)
		}
		old := c.move(c.members...)
		files := c.list(listMovedFiles, c.members...)
		c.requorum("status", "--host", all, "--json").exits(exitNo).mentions("no longer has the address")
		c.startRecovery(all, flags...).killAt("done move")
		c.recover(all, flags...).recovered()
		c.checkNoFileHas(old, c.members...)
		keys.checkUnchanged()
		if c.layout == "kubeadm" {
			if note := c.kubectl("cp1", "get", "configmap", "kubeadm-config", "-o=jsonpath={.data.note}"); !strings.Contains(note, address("cp1")) {
				c.Errorf("kubeadm-config has %s", note)
			}
		}
		c.requorum("undo", "--host", all, "--yes", "--accept-data-loss").exits(exitOK)
		files.checkUnchanged()
	})
}

func TestMovesOnSystemd(t *testing.T) {
	c := systemdCluster(t, 3, "3.5", "env")
	c.chapter("a floating address is no move", func() {
		c.write("cp1")
		c.each("crash", "cp3")
		c.sh("cp3", "cp /etc/etcd.env /root; sed -i 's|^ETCD_LISTEN_CLIENT_URLS=|&https://10.77.0.99:2379,|' /etc/etcd.env")
		c.recover("cp1,cp3", c.withCA()...).refused("10.77.0.99")
		c.sh("cp3", "cp /root/etcd.env /etc; systemctl start etcd")
		c.awaitHealthy("cp3")
	})
	c.curesMoves(c.withCA()...)
}

func TestMovesOnKubeadm(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.curesMoves()
}
