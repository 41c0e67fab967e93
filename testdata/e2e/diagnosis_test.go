//go:build linux && e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func TestClustersThatWereFoundedAloneAreASplit(t *testing.T) {
	c := systemdCluster(t, 3, "3.5", "debian")
	c.each("wipe", c.members...)
	for _, host := range c.members {
		c.sh(host, "mv /etc/default/etcd /root/etcd; systemctl start etcd; mv /root/etcd /etc/default/etcd; systemctl restart etcd")
	}
	c.write("cp1")
	c.checkStatus("cp1", "split")
	c.requorum("status", "--host", "cp1").mentions("localhost:2380")
	c.recover("cp1").recovered()
	if members := c.etcdctl("cp2", "member", "list"); strings.Contains(members, "localhost") {
		t.Errorf("a peer URL is still wrong: %s", members)
	}
	c.checkNothingToDo()
}

func TestForcedNewCluster(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")

	c.chapter("an etcd that runs by hand comes back under its unit", func() {
		c.crashAllAndKeep("cp1")
		c.sh("cp1", "set -a; . /etc/etcd.env; setsid -f etcd --force-new-cluster </dev/null >/root/log 2>&1")
		c.awaitHealthy("cp1")
		clear(c.acknowledged) // that flag drops the writes past the stored commit index
		c.write("cp1")
		c.requorum("status", "--host", "cp1").exits(exitDegraded).mentions("outside etcd.service")
		c.recover("cp1,cp2,cp3").recovered()
		if main, running := c.sh("cp1", "systemctl show --value -p MainPID etcd"), c.sh("cp1", "pidof etcd"); main != running {
			c.Errorf("etcd is process %s, and its unit has %s", running, main)
		}
	})

	c.chapter("a setting that is left over is taken out before it does harm", func() {
		c.sh("cp2", "echo ETCD_FORCE_NEW_CLUSTER=true >>/etc/etcd.env")
		c.requorum("status", "--host", "cp1").exits(exitOK).mentions("would evict every other member")
		running := c.list("pidof etcd", c.members...)
		c.recover("cp1").recovered()
		running.checkUnchanged()
		c.sh("cp2", "systemctl restart etcd")
		c.checkWhole()
	})

	c.chapter("a stale name is only a note", func() {
		c.sh("cp1", "sed -i '/^ETCD_INITIAL_CLUSTER=/s|=|=gone=https://"+address("cp6")+":2380,|' /etc/etcd.env")
		c.requorum("status", "--host", "cp1").exits(exitOK).mentions("still names gone")
	})
}

func TestEveryHostHasANewAddress(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	ca, err := tls.LoadX509KeyPair(c.path("ca.crt"), c.path("ca.key"))
	c.must(err)
	// The cluster is founded on second addresses, so that the rig's own are the new ones.
	old := func(host string) string { return "10.77.0.2" + strings.TrimPrefix(host, "cp") }
	var putBack []func()
	c.each("wipe", c.members...)
	for _, host := range c.members {
		c.sh(host, fmt.Sprintf(`ip addr add %s/24 dev eth0; cp /etc/etcd.env /root; sed -i 's/0\.1\(.\):2380/0.2\1:2380/g' /etc/etcd.env`, old(host)))
		putBack = append(putBack, c.resign(host, "/etc/ssl/etcd/"+host, ca, func(leaf *x509.Certificate) {
			leaf.IPAddresses = append(leaf.IPAddresses, net.ParseIP(old(host)))
		}))
	}
	c.restartEtcd(c.members...)
	c.awaitHealthy(c.members...)
	c.write("cp1")
	c.each("crash", c.members...)
	var lost []string
	for _, host := range c.members {
		c.sh(host, "ip addr del "+old(host)+"/24 dev eth0")
		lost = append(lost, host+" no longer has the address "+old(host))
	}

	c.chapter("with the files unchanged", func() {
		c.requorum("status", "--host", "cp1,cp2,cp3", "--json").exits(exitNo).mentions(lost...)
		c.recover("cp1,cp2,cp3", "--dry-run").mentions(lost...).mentions("put the new addresses").ends(exitOK, "planned")
	})

	c.chapter("with the files and certificates updated", func() {
		for i, host := range c.members {
			putBack[i]()
			c.sh(host, "cp /root/etcd.env /etc")
		}
		c.restartEtcd(c.members...)
		c.requorum("status", "--host", "cp1", "--json").exits(exitNo).mentions(lost...)
		c.recover("cp1").recovered()
	})
}

func TestKubeadmServersThatAnswerAmiss(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	const pki = "/etc/kubernetes/pki/"

	c.chapter("expired certificates are not a lost quorum", func() {
		ca, err := tls.X509KeyPair(c.fetch("cp1", pki+"etcd/ca.crt"), c.fetch("cp1", pki+"etcd/ca.key"))
		c.must(err)
		running := c.list("pidof etcd", c.members...)
		for _, host := range c.members {
			for _, name := range []string{"etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"} {
				defer c.resign(host, pki+name, ca, expire)()
			}
		}
		c.kubectl("cp1", "create", "configmap", "still-works")
		r := c.requorum("status", "--host", "cp1", "--json").exits(exitFailed).mentions("could-not-ask", "certificates are at fault", "expired")
		if strings.Contains(r.stdout.String(), "no-quorum") {
			c.Error("a member that could not be asked is said to have no quorum")
		}
		c.recover("cp1", "--dry-run").mentions("renew the certificates").ends(exitOK, "planned")
		running.checkUnchanged()
	})

	c.chapter("an alarm is said to block writes", func() {
		ctx, cancel := context.WithTimeout(c.Context(), patience)
		defer cancel()
		alarm := &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_NOSPACE, MemberID: 1}
		_, err := pb.NewMaintenanceClient(c.client("cp1").ActiveConnection()).Alarm(ctx, alarm)
		c.must(err)
		if _, err := c.try("kubectl", "cp1", "create", "configmap", "fails"); err == nil {
			c.Fatal("a write went through")
		}
		c.requorum("status", "--host", "cp1", "--json").exits(exitDegraded).mentions("read-only", "every write fails")
	})
}
