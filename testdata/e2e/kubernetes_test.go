//go:build linux && (e2e || soak)

package e2e

import (
	"fmt"
	"strings"
	"time"
)

const manifests = "/etc/kubernetes/manifests/"

// A static pod that has nothing to do with etcd, as kube-vip or keepalived would be.
const bystanderPod = `apiVersion: v1
kind: Pod
metadata: {name: bystander, namespace: kube-system}
spec:
  hostNetwork: true
  containers:
    - {name: bystander, image: "rig.invalid/pause:3.10.1", command: [pause, bystander]}
`

const listBystander = "stat -c '%i %z' " + manifests + "bystander.yaml; pgrep -fx 'pause bystander'"

func (c *cluster) kubectl(host string, args ...string) string {
	c.Helper()
	return c.rig(append([]string{"kubectl", host, "--request-timeout=20s", "--namespace=kube-system"}, args...)...)
}

// populate stores the object that checkKubernetes looks for, and a quorum guard.
func (c *cluster) populate() {
	c.Helper()
	c.kubectl("cp1", "create", "configmap", "earlier", "--from-literal=owner="+c.name)
	c.kubectl("cp1", "create", "deployment", "etcd-quorum-guard", "--replicas=3", "--image=rig.invalid/pause:3.10.1")
}

func (c *cluster) startBystander(host string) listing {
	c.Helper()
	c.put(host, "/root/bystander.yaml", []byte(bystanderPod))
	c.sh(host, "mv /root/bystander.yaml "+manifests)
	c.await("the bystander pod", "on", host, "sh", "-ec", listBystander)
	return c.list(listBystander, host)
}

func (c *cluster) checkGuard(host, want string) {
	c.Helper()
	if got := c.kubectl(host, "get", "deployment", "etcd-quorum-guard", "-o=jsonpath={.spec.replicas}"); got != want {
		c.Fatalf("the quorum guard has %s replicas, want %s", got, want)
	}
}

func (c *cluster) checkKubernetes() {
	c.Helper()
	for _, host := range c.members {
		if got := c.kubectl(host, "get", "configmap", "earlier", "-o=jsonpath={.data.owner}"); got != c.name {
			c.Fatalf("through %s the earlier ConfigMap holds %q, want %q", host, got, c.name)
		}
		c.kubectl(host, "annotate", "--overwrite", "configmap", "earlier", fmt.Sprint("probe=", time.Now().UnixNano()))
	}
	c.checkGuard("cp1", "3")
	// A lease that the restore merely brought back was last renewed before the run began.
	for _, name := range []string{"kube-scheduler", "kube-controller-manager"} {
		renewed, err := time.Parse(time.RFC3339, c.kubectl("cp1", "get", "lease", name, "-o=jsonpath={.spec.renewTime}"))
		c.must(err)
		if renewed.Before(c.lastRun) {
			c.Fatalf("%s last renewed its lease at %v, before the run at %v", name, renewed, c.lastRun)
		}
	}
}

// recordDataAtNextStart has the container runtime list etcd's data just before it next starts etcd.
// That is the only moment to see it, because the kubelet starts etcd as soon as the manifest is back.
func (c *cluster) recordDataAtNextStart(host string) (recorded func() []string) {
	c.Helper()
	c.put(host, "/usr/local/sbin/runc.new", []byte(`#!/bin/sh
for argument; do
  if [ "$previous" = --bundle ] && [ ! -e /root/data ] && grep -q '"args":\["etcd"' "$argument/config.json"; then
    `+listData+` >/root/data.new && mv /root/data.new /root/data
  fi
  previous=$argument
done
exec /usr/sbin/runc "$@"
`))
	c.sh(host, "rm -f /root/data; chmod 755 /usr/local/sbin/runc.new; mv /usr/local/sbin/runc.new /usr/local/sbin/runc")
	return func() []string {
		c.Helper()
		c.await("etcd to start on "+host, "on", host, "test", "-e", "/root/data")
		return strings.Split(c.sh(host, "rm /usr/local/sbin/runc; cat /root/data"), "\n")
	}
}

// loseAllButLast leaves cp3 as the survivor. kubeadm's first host knows of no peers, so wiped, it founds a cluster.
func (c *cluster) loseAllButLast() {
	c.Helper()
	// If cp3 reached it before it elected itself, it would vote for cp3 and catch up instead.
	defer c.blockPeerPort("cp1")()
	c.loseAllBut("cp3")
	c.awaitHealthy("cp1")
	// Its API server starts to fill the new cluster.
	c.etcdctl("cp1", "put", "/registry/configmaps/default/newer", "written to the wrong history")
}
