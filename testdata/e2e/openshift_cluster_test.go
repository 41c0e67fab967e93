//go:build linux && (e2e || soak)

package e2e

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	nonHA        = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"
	listPods     = "cd " + manifests + "; stat -c '%n %u:%g %a' *; b2sum -l 64 *"
	listWaiting  = "pgrep -f '^discover-etcd-initial-cluster '"
	openShiftNS  = "--namespace=openshift-etcd"
	revisionJSON = "/var/lib/etcd/revision.json"
)

type etcdResource struct {
	Spec struct {
		Reason    string                     `json:"forceRedeploymentReason"`
		Overrides map[string]json.RawMessage `json:"unsupportedConfigOverrides"`
	}
	Status struct {
		Latest int `json:"latestAvailableRevision"`
	}
}

// openShiftCluster has the old guard Deployment, and an override that is none of the tool's business.
func openShiftCluster(t *testing.T) *cluster {
	c := kubeadmCluster(t, "3.6")
	c.rig("openshift")
	c.layout = "openshift"
	c.kubectl("cp1", openShiftNS, "create", "deployment", "etcd-quorum-guard", "--replicas=3", "--image=rig.invalid/pause:3.10.1")
	c.kubectl("cp1", "patch", "etcd", "cluster", "--type=merge", `--patch={"spec": {"unsupportedConfigOverrides": {"other": {"kept": 1}}}}`)
	c.await("the sidecar's note of the cluster ID", "on", "cp1", "test", "-e", revisionJSON)
	return c
}

// kubeGet waits for an answer, because the operator may be restarting the only member.
func (c *cluster) kubeGet(args ...string) (output string) {
	c.Helper()
	c.eventually("the API server", func() (err error) {
		output, err = c.try(append([]string{"kubectl", "cp1", "--request-timeout=5s", "get"}, args...)...)
		return err
	})
	return output
}

// checkOverride requires this JSON value, or with "" none, and the other override as it was.
func (c *cluster) checkOverride(value string) etcdResource {
	c.Helper()
	want := map[string]json.RawMessage{"other": json.RawMessage(`{"kept":1}`)}
	if value != "" {
		want[nonHA] = json.RawMessage(value)
	}
	got := decode[etcdResource](c, c.kubeGet("--raw=/apis/operator.openshift.io/v1/etcds/cluster"))
	if diff := cmp.Diff(want, got.Spec.Overrides); diff != "" {
		c.Fatalf("the overrides (-want +got):\n%s", diff)
	}
	return got
}

func (c *cluster) checkOldGuard(want string) {
	c.Helper()
	if got := c.kubeGet(openShiftNS, "deployment", "etcd-quorum-guard", "-o=jsonpath={.spec.replicas}"); got != want {
		c.Fatalf("the quorum guard has %s replicas, want %s", got, want)
	}
}

// checkOpenShiftVoters requires these voters, each with every acknowledged write, and a write through each API server.
func (c *cluster) checkOpenShiftVoters(hosts ...string) {
	c.Helper()
	c.checkVoters(hosts...)
	for _, host := range hosts {
		c.kubectl(host, "annotate", "--overwrite", "namespace", "openshift-etcd", "probe="+host)
	}
}

// checkResult requires one result of a check in the report.
func (c *cluster) checkResult(got report, name, result string) {
	c.Helper()
	for _, check := range got.Verification {
		if check.Name == name && check.Result == result {
			return
		}
	}
	c.Fatalf("the check %q is not %s: %+v", name, result, got.Verification)
}
