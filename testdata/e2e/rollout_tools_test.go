//go:build linux && (e2e || soak)

package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

func (c *cluster) startRollout(args ...string) *run {
	c.Helper()
	return c.start(append([]string{"manifests", "rollout", "--host", "cp1", "--yes", "--json"}, args...)...)
}

func (c *cluster) rollout(args ...string) *run {
	c.Helper()
	return c.startRollout(args...).wait()
}

func (r *run) membersThatAre(status string) (names []string) {
	r.c.Helper()
	for _, m := range decode[struct {
		Members []struct{ Name, Status string }
	}](r.c, r.wait().stdout.String()).Members {
		if m.Status == status {
			names = append(names, m.Name)
		}
	}
	return names
}

const (
	externalHost     = "cp5"
	externalUnitPath = "/etc/systemd/system/kube-apiserver.service"
	externalUnit     = `[Service]
ExecStart=/usr/local/bin/kube-apiserver --advertise-address=10.77.0.15 %s \
# a comment that a rewrite must keep
  --etcd-servers=%s \
  --etcd-cafile=/root/ca.crt --etcd-certfile=/root/client.crt --etcd-keyfile=/root/client.key \
  --service-account-key-file=/root/client.crt --service-account-signing-key-file=/root/client.key \
  --service-account-issuer=https://kubernetes.default --service-cluster-ip-range=10.96.0.0/24 --token-auth-file=/root/tokens
Restart=always
[Install]
WantedBy=multi-user.target
`
	externalKubectl = "kubectl --server https://127.0.0.1:6443 --insecure-skip-tls-verify --token for-tests --request-timeout 20s --namespace kube-system "
)

func clientURLs(hosts ...string) string {
	var urls []string
	for _, host := range hosts {
		urls = append(urls, "https://"+address(host)+":2379")
	}
	return strings.Join(urls, ",")
}

// startExternalAPIServer runs one on a host of its own, which only its lease in etcd leads to.
func (c *cluster) startExternalAPIServer(flags string, members ...string) {
	c.Helper()
	c.rig("add", externalHost)
	c.put(externalHost, "/usr/local/bin/kube-apiserver", c.read(filepath.Join(rigHome, "cache/k8s/bin/kube-apiserver")))
	for _, name := range []string{"ca.crt", "client.crt", "client.key"} {
		c.put(externalHost, "/root/"+name, c.read(c.path(name)))
	}
	c.put(externalHost, externalUnitPath, fmt.Appendf(nil, externalUnit, flags, clientURLs(members...)))
	c.sh(externalHost, "chmod 755 /usr/local/bin/kube-apiserver; echo for-tests,admin,1,system:masters >/root/tokens; systemctl enable --now kube-apiserver")
	c.awaitLease(externalHost)
	c.sh(externalHost, externalKubectl+"create configmap earlier")
}

func (c *cluster) awaitLease(host string) {
	c.Helper()
	c.eventually("the lease of the API server on "+host, func() error {
		found, err := c.try("etcdctl", "cp1", "get", "--keys-only", "/registry/masterleases/"+address(host))
		if err == nil && found == "" {
			err = errors.New("etcd has none")
		}
		return err
	})
}

// checkEtcdServers requires the running API server to have been started with these members, in this order.
// checkEtcdServers asks the newest process, as a pod that was replaced may still be draining.
func (c *cluster) checkEtcdServers(host string, members ...string) {
	c.Helper()
	if got, want := c.sh(host, `tr '\0' '\n' </proc/$(pgrep -nx kube-apiserver)/cmdline | grep -e --etcd-servers`), "--etcd-servers="+clientURLs(members...); got != want {
		c.Fatalf("the API server on %s runs with %s, want %s", host, got, want)
	}
}

// checkExternalAPIServer does not wait: that was the tool's job.
func (c *cluster) checkExternalAPIServer(members ...string) {
	c.Helper()
	c.checkEtcdServers(externalHost, members...)
	c.sh(externalHost, externalKubectl+"annotate --overwrite configmap earlier probe=$(date +%N); grep -q '^# a comment' "+externalUnitPath)
}

func (c *cluster) startEndpoints(verb string, args ...string) *run {
	c.Helper()
	return c.start(append([]string{"endpoints", verb, "--host", "cp1", "--json"}, args...)...)
}
