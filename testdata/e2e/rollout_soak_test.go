//go:build linux && soak

package e2e

import (
	"fmt"
	"testing"
	"time"
)

func TestSoakRolloutOnKubeadm(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.write("cp1")
	checkAPIServers := func() {
		for _, host := range c.members {
			c.kubectl(host, "annotate", "--overwrite", "configmap", "earlier", fmt.Sprint("probe=", time.Now().UnixNano()))
		}
		c.checkVoters(c.members...)
	}

	c.chapter("a killed rollout of a bad setting is rolled back", func() {
		files := c.list("cat "+manifests+"/*", c.members...)
		bad := []string{"--set", "heartbeat-interval=60000", "--timeout", "15s"}
		c.startRollout(bad...).killAt("wait restart:")
		r := c.rollout(bad...).mentions("rolled back")
		r.ends(exitFailed, "failed")
		c.Log(r.timed.String())
		files.checkUnchanged()
		c.await("the API server", "kubectl", r.membersThatAre("rolled-back")[0], "get", "--raw=/readyz")
		checkAPIServers()
	})

	c.chapter("every pod is replaced", func() {
		c.rollout("--set", "snapshot-cuont=5000").refused("no setting snapshot-cuont")
		r := c.rollout("--set", "snapshot-count=5000")
		r.ends(exitOK, "rolled-out")
		c.Log(r.timed.String())
		for _, host := range c.members {
			c.sh(host, `tr '\0' '\n' </proc/$(pidof etcd)/cmdline >/tmp/flags; grep -qx -e --snapshot-count=5000 /tmp/flags
				grep -qx -e --initial-cluster-state=existing /tmp/flags; grep -q -e '--initial-cluster=.*cp3=' /tmp/flags`)
		}
		checkAPIServers()
	})

	c.chapter("stacked API servers are complete, and a pod with a short list is synced", func() {
		c.startEndpoints("check").exits(exitOK).mentions(`"stacked"`)
		c.sh("cp1", "sed -i 's|--etcd-servers=.*|--etcd-servers="+clientURLs("cp2")+"|' "+manifests+"/kube-apiserver.yaml")
		r := c.startEndpoints("sync", "--yes")
		r.ends(exitOK, "synced")
		c.Log(r.timed.String())
		c.checkEtcdServers("cp1", "cp2", "cp1", "cp3")
		checkAPIServers()
	})
}

func TestSoakEndpointsSyncMishaps(t *testing.T) {
	const veto = externalUnitPath + ".d/veto.conf"
	c := systemdCluster(t, 3, "3.6", "env")
	// With no kubeconfig on any host either, only its lease can tell that it is ready.
	c.startExternalAPIServer("--anonymous-auth=false", "cp3")

	c.chapter("a server that does not come up is rolled back", func() {
		c.put(externalHost, veto, fmt.Appendf(nil, "[Service]\nExecStartPre=/bin/sh -c '! grep -qF %s %s'\n", clientURLs("cp1"), externalUnitPath))
		files := c.list(listConfiguration, externalHost)
		c.startEndpoints("sync", "--yes", "--timeout", "10s").mentions("rolled back").ends(exitFailed, "failed")
		files.checkUnchanged()
		c.checkExternalAPIServer("cp3")
		c.sh(externalHost, "rm "+veto)
	})

	c.chapter("a killed sync leaves the server starting, and is finished", func() {
		c.startEndpoints("sync", "--yes").killAt("wait endpoints:")
		c.startEndpoints("check").exits(exitNo).mentions(`"unfinished": true`)
		c.startEndpoints("sync", "--yes").ends(exitOK, "synced")
		c.checkExternalAPIServer("cp3", "cp1", "cp2")
	})

	c.chapter("a complete file does not pass for a complete process", func() {
		c.sh(externalHost, "cp "+externalUnitPath+" /root/complete; sed -i 's|,"+clientURLs("cp2")+"||' "+externalUnitPath+
			"; systemctl daemon-reload; systemctl restart kube-apiserver; cp /root/complete "+externalUnitPath)
		c.startEndpoints("check", "--host", externalHost).exits(exitNo)
		c.startEndpoints("sync", "--yes", "--host", externalHost).ends(exitOK, "synced")
		c.checkExternalAPIServer("cp3", "cp1", "cp2")
	})

	c.chapter("a host that cannot be read is no success", func() {
		c.rejectBastion(externalHost)
		c.startEndpoints("check").exits(exitFailed).mentions(`"unknown"`, address(externalHost))
	})
}
