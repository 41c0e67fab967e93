//go:build linux && e2e

package e2e

import (
	"maps"
	"os"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestKubeadm(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	bystander := c.startBystander("cp1")

	c.chapter("recovers on the survivor", func() {
		c.loseAllBut("cp1")
		c.recoverOn("ops", "cp1").recoveredFrom("cp1")
		bystander.checkUnchanged()
	})

	checkWatchCompacted := c.openWatch("cp1")
	c.loseAllBut("cp1")
	oldCluster, oldWrites := c.endpointStatus("cp1").Header.ClusterID, maps.Clone(c.acknowledged)
	configuration, survivor := c.list(listConfiguration, c.members...), c.list(listRunning, "cp1")

	c.chapter("looking changes nothing", func() {
		c.checkStatus("cp1", "quorum-lost")
		c.recover("cp1", "--dry-run").ends(exitOK, "planned")
		configuration.checkUnchanged()
		survivor.checkUnchanged()
	})

	var fenced listing
	c.chapter("recovers from the bastion", func() {
		r := c.startRecovery("cp1")
		r.at("done fence", func(string) { fenced = c.list(listData, "cp1") })
		r.at("done guard-down", func(string) { c.checkGuard("cp1", "1") })
		r.recoveredFrom("cp1")
		checkWatchCompacted()
		bystander.checkUnchanged()
	})

	c.chapter("a second recover does nothing", c.checkNothingToDo)

	c.chapter("another cluster's kubeconfig is refused", func() {
		otherCA := "certificate-authority: " + c.path("ca.crt")
		other := regexp.MustCompile(`certificate-authority-data: .*`).ReplaceAll(c.read(c.path("admin.conf")), []byte(otherCA))
		c.must(os.WriteFile(c.path("other.conf"), other, 0o600))
		c.recover("cp1", "--kubeconfig", c.path("other.conf")).mentions("another Kubernetes cluster").ends(exitUsage, "refused")
	})

	c.chapter("undo puts everything back", func() {
		c.write("cp1")
		dataAtStart := c.recordDataAtNextStart("cp1")
		c.requorum("undo", "--host", "cp1", "--yes", "--accept-data-loss").exits(exitOK)
		if diff := cmp.Diff(fenced.lines["cp1"], dataAtStart()); diff != "" {
			c.Errorf("cp1's data (-fenced +undone):\n%s", diff)
		}
		configuration.checkUnchanged()
		bystander.checkUnchanged()
		if state := c.sh("cp3", "systemctl is-active kubelet || true"); state != "inactive" {
			c.Errorf("cp3's kubelet is %s, and was stopped before the recovery", state)
		}
		// A member that has restarted answers only once it has a quorum.
		c.sh("cp3", "systemctl start kubelet")
		c.await("the old member", "etcdctl", "cp1", "endpoint", "status")
		if got := c.endpointStatus("cp1").Header.ClusterID; got != oldCluster {
			c.Errorf("cp1 is in cluster %x, want %x", got, oldCluster)
		}
		c.acknowledged = oldWrites
		c.checkKeys("cp1", "--consistency=s")
	})
}

func TestKubeadmFirstHostFoundsItsOwnCluster(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.loseAllButLast()
	configuration, running := c.list(listConfiguration, c.members...), c.list(listRunning, "cp1", "cp3")

	c.chapter("it is not called healthy", func() {
		c.checkStatus("cp1", "unknown")
		c.recover("cp1").refused("--host")
		c.checkStatus("cp3", "split")
		c.recover("cp3").refused("--survivor", "--accept-data-loss")
		configuration.checkUnchanged()
		running.checkUnchanged()
	})

	c.chapter("the real cluster comes back through a jump host", func() {
		c.behindJumpHost(func(jump string) *run {
			return c.recover("cp3", "--jump", jump, "--kubeconfig", c.path("admin.conf"), "--survivor", "cp3", "--accept-data-loss")
		}).recoveredFrom("cp3")
	})

	// Last, because a kubelet may go on running the copy after it is removed.
	c.chapter("a copy of the manifest and a missing encryption key are refused together", func() {
		c.etcdctl("cp1", "put", "/registry/secrets/default/sealed", "k8s:enc:aescbc:v1:key1:ciphertext")
		c.loseAllBut("cp1")
		c.sh("cp2", "cd "+manifests+"; cp etcd.yaml etcd.yaml.bak")
		configuration := c.list(listConfiguration, c.members...)
		c.recover("cp1").refused("etcd.yaml.bak", "aescbc:key1")
		configuration.checkUnchanged()
		c.checkKeys("cp1", "--consistency=s")
	})
}
