//go:build linux && e2e

package e2e

import "fmt"

// checkGateInConfigMap runs "gate wait" on a host with what a pod would have: a service account that may read one ConfigMap.
func (c *cluster) checkGateInConfigMap() {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	c.kubectl("cp1", "create", "serviceaccount", "joiner")
	c.kubectl("cp1", "create", "role", "joiner", "--verb=get", "--resource=configmaps", "--resource-name=member-config")
	c.kubectl("cp1", "create", "rolebinding", "joiner", "--role=joiner", "--serviceaccount=kube-system:joiner")
	c.put("cp2", account+"token", []byte(c.kubectl("cp1", "create", "token", "joiner")))
	c.put("cp2", "/root/requorum", c.read(binary))
	c.sh("cp2", "chmod 755 /root/requorum; cp /etc/kubernetes/pki/ca.crt "+account)
	wait := func(name string) string {
		return c.sh("cp2", fmt.Sprintf(`KUBERNETES_SERVICE_HOST=%s KUBERNETES_SERVICE_PORT=6443 ETCD_NAME=%s ETCD_DATA_DIR=/root/none \
			/root/requorum gate wait --namespace kube-system --output-file /root/joiner.env --timeout 1m >&2
			. /root/joiner.env; echo "$ETCD_INITIAL_CLUSTER_STATE $ETCD_INITIAL_CLUSTER $ETCD_ENDPOINTS"`, address("cp1"), name))
	}

	c.kubectl("cp1", "create", "configmap", "member-config", "--from-literal=other=kept")
	c.kubectl("cp1", "annotate", "configmap", "member-config", "other=kept",
		`etcd.operator.openshift.io/scale={"metadata":{"name":"cp5"},"members":[{"name":"cp1","peerURLs":["https://cp1:2380"]}],"podFQDN":"cp5"}`)
	if got, want := wait("cp5"), "existing cp1=https://cp1:2380,cp5=https://cp5:2380 https://cp1:2379"; got != want {
		c.Fatalf("the annotation gave %q, want %q", got, want)
	}
}
