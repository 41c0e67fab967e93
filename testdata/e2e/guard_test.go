//go:build linux && e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	guardImage    = "rig.invalid/requorum:test"
	guardSelector = "--selector=k8s-app=etcd-quorum-guard"
)

func TestGuard(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.kubectl("cp1", "create", "configmap", "earlier", "--from-literal=owner="+c.name)
	c.importGuardImage()
	install := []string{"guard", "install", "--host", "cp1", "--image", guardImage, "--json"}

	c.chapter("it is installed, and allows an eviction", func() {
		c.requorum(append(install, "--dry-run")...).ends(exitOK, "planned")
		if found := c.kubectl("cp1", "get", "deployments,pdb", "-o=name"); found != "" {
			c.Fatalf("a dry run made %s", found)
		}
		c.requorum(append(install, "--yes")...).ends(exitOK, "done")
		c.awaitGuards()
		c.awaitEviction("cp2", true)
		c.requorum("guard", "check", "--host", "cp1").exits(exitOK)
		if files := c.sh("cp1", `ls /proc/$(pgrep -f '^/requorum guard serve')/root/pki | xargs`); files != "ca.crt healthcheck-client.crt healthcheck-client.key" {
			c.Errorf("the guard can see %s", files)
		}
	})

	c.chapter("one drain keeps out the next", func() {
		c.kubectl("cp1", "drain", "cp3", "--pod-selector=k8s-app=etcd-quorum-guard", "--timeout=2m")
		c.eventually("the evicted guard to find no node", func() error {
			return mustHold(c.kubectl("cp1", "get", "pods", guardSelector, "-o=jsonpath={..conditions[*].reason}"), "Unschedulable")
		})
		c.awaitEviction("cp2", false)
		c.kubectl("cp1", "uncordon", "cp3")
	})

	c.chapter("an update rolls through", func() {
		c.requorum(append(install, "--yes", "--listen", "0.0.0.0:9981")...).ends(exitOK, "done")
		c.awaitGuards()
	})

	c.chapter("one member down", func() {
		// With its kubelet gone too, as in a power cut, Kubernetes goes on believing that cp3's guard is ready.
		c.sh("cp3", "systemctl stop kubelet")
		c.rig("crash", "cp3")
		c.requorum("guard", "check", "--host", "cp1").exits(exitNo).mentions("down: cp3")
		c.requorum("guard", "check", "cp3", "--host", "cp1").exits(exitOK)
		c.awaitEviction("cp1", false)
		c.awaitEviction("cp2", false)
		untouched := c.list(listRunning, "cp1", "cp2")
		c.requorum("manifests", "rollout", "cp1", "cp2", "--host", "cp1", "--yes", "--json").refused("down: cp3")
		untouched.checkUnchanged()
	})

	c.chapter("it goes to one and back across a resumed recovery", func() {
		c.loseAllBut("cp1")
		c.startRecovery("cp1").killAt("done guard-down")
		c.checkGuard("cp1", "1")
		c.requorum("guard", "scale", "--host", "cp1", "--yes", "--json").refused("unfinished")
		c.recover("cp1").recoveredFrom("cp1")
		c.awaitGuards()
		c.awaitEviction("cp2", true)
	})

	c.chapter("scale follows the voters", func() {
		scale := []string{"guard", "scale", "--host", "cp1", "--yes", "--json"}
		c.requorum(append(scale, "--single-node")...).ends(exitOK, "done")
		c.checkGuard("cp1", "1")
		c.requorum(scale...).ends(exitOK, "done")
		c.checkGuard("cp1", "3")
	})

	c.chapter("gate wait reads the ConfigMap", c.checkGateInConfigMap)
}

func mustHold(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("no %q in %q", part, text)
	}
	return nil
}

func (c *cluster) importGuardImage() {
	c.Helper()
	archive := func(files fstest.MapFS) []byte {
		var content bytes.Buffer
		writer := tar.NewWriter(&content)
		c.must(errors.Join(writer.AddFS(files), writer.Close()))
		return content.Bytes()
	}
	layer := archive(fstest.MapFS{"requorum": {Data: c.read(binary), Mode: 0o755}})
	image := archive(fstest.MapFS{
		"layer.tar":     {Data: layer},
		"manifest.json": {Data: fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, guardImage)},
		"config.json": {Data: fmt.Appendf(nil, `{"architecture":"amd64","os":"linux","config":{"Entrypoint":["/requorum"]},
			"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, sha256.Sum256(layer))},
	})
	for _, host := range c.members {
		c.put(host, "/root/guard.tar", image)
		c.sh(host, "ctr -n k8s.io images import /root/guard.tar; rm /root/guard.tar")
	}
}

// awaitGuards waits for three ready pods of the newest template, one on each host.
func (c *cluster) awaitGuards() {
	c.Helper()
	c.eventually("three ready guards", func() error {
		state := strings.Fields(c.kubectl("cp1", "get", "deployment", "etcd-quorum-guard",
			"-o=jsonpath={.metadata.generation} {.status.observedGeneration} {.status.replicas} {.status.updatedReplicas} {.status.readyReplicas}"))
		if len(state) != 5 || state[0] != state[1] || strings.Join(state[2:], "") != "333" {
			return fmt.Errorf("generations and replicas are %q:\n%s", state, c.kubectl("cp1", "get", "pods", guardSelector, "-o=wide"))
		}
		return nil
	})
}

// awaitEviction asks the API server, in a dry run, to evict a host's guard, until the budget gives that answer.
func (c *cluster) awaitEviction(host string, allowed bool) {
	c.Helper()
	c.eventually(fmt.Sprintf("the eviction on %s to be allowed: %t", host, allowed), func() error {
		pod, err := c.try("kubectl", "cp1", "--namespace=kube-system", "get", "pods", guardSelector, "--field-selector=spec.nodeName="+host, "-o=jsonpath={.items[0].metadata.name}")
		if err != nil {
			return err
		}
		request := c.path("eviction.json")
		c.must(os.WriteFile(request, fmt.Appendf(nil, `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q}}`, pod), 0o600))
		_, err = c.try("kubectl", "cp1", "create", "--raw=/api/v1/namespaces/kube-system/pods/"+pod+"/eviction?dryRun=All", "--filename="+request)
		if allowed {
			return err
		}
		return mustHold(fmt.Sprint(err), "would violate the pod's disruption budget")
	})
}
