//go:build linux && e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestOpenShift(t *testing.T) {
	c := openShiftCluster(t)
	c.loseAllBut("cp1")
	c.await("cp2's script to wait for its member", "on", "cp2", "sh", "-c", listWaiting)
	pods := c.list(listPods, "cp1")

	r := c.startRecovery("cp1")
	r.at("done set-aside", func(string) {
		c.sh("cp1", "! pgrep -af '^etcd --' && ! ls "+revisionJSON)
		c.sh("cp2", "! "+listWaiting)
	})
	// The operator cannot have acted yet: it has had no API.
	r.at("done control-plane:cp1", func(string) { pods.checkUnchanged() })
	// Both hold until two members have joined and all three have restarted.
	r.until("done guard-down")
	c.checkOldGuard("1")
	c.checkOverride("true")
	got := r.mentions("Machines", "CSRs").ends(exitOK, "recovered")

	c.checkResult(got, "data", "passed")
	c.checkResult(got, "operator", "passed")
	c.checkOpenShiftVoters(c.members...)
	c.checkOldGuard("3")
	resource := c.checkOverride("")
	if !strings.Contains(resource.Spec.Reason, got.Run) {
		c.Errorf("the reason for the redeployment is %q, want one that names the run %s", resource.Spec.Reason, got.Run)
	}
	for _, host := range c.members {
		c.sh(host, fmt.Sprintf("cmp %setcd-pod.yaml /etc/kubernetes/static-pod-resources/etcd-pod-%d/etcd-pod.yaml", manifests, resource.Status.Latest))
		c.sh(host, "! ls -A "+manifests+" /var/lib/etcd | grep -e parked -e archive")
	}
	if log := c.sh("cp1", "journalctl -q -o cat -u etcd-operator"); !strings.Contains(log, " added cp") {
		c.Errorf("the operator made no join first:\n%s", log)
	}
}
