//go:build linux && e2e

package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"regexp"
	"strings"
	"testing"
	"time"
)

// expireKubeletCertificate signs the kubelet's client certificate again, to have ended yesterday.
func (c *cluster) expireKubeletCertificate(host string) (restore func()) {
	c.Helper()
	const file = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	signer, current := []byte(c.sh(host, "cat /etc/kubernetes/pki/ca.crt /etc/kubernetes/pki/ca.key")), []byte(c.sh(host, "cat "+file))
	ca, err := tls.X509KeyPair(signer, signer)
	c.must(err)
	own, err := tls.X509KeyPair(current, current)
	c.must(err)
	own.Leaf.NotBefore, own.Leaf.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().AddDate(0, 0, -1)
	expired, err := x509.CreateCertificate(rand.Reader, own.Leaf, ca.Leaf, own.Leaf.PublicKey, ca.PrivateKey)
	c.must(err)
	key := c.sh(host, "sed -n '/BEGIN.*PRIVATE KEY/,/END.*PRIVATE KEY/p' "+file)
	c.put(host, file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: expired}), key+"\n"...))
	return func() { c.put(host, file, current) }
}

func TestKubeadmKubeletThatWouldNotStartAgain(t *testing.T) {
	const config = "/var/lib/kubelet/config.yaml"
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.sh("cp1", "cp "+config+" /root/config.yaml")
	rollout := func() *run { return c.requorum("manifests", "rollout", "cp1", "--host", "cp1", "--yes", "--json") }

	c.chapter("a rollout stops nothing", func() {
		running := c.list("pidof etcd kube-apiserver", "cp1")
		for _, fault := range [][3]string{
			{"echo 'maxPods: many' >>" + config, "", "maxPods"},
			{"sed -i /failSwapOn/d " + config + "; printf 'Filename\\n/swap\\n' >/run/swaps; mount --bind /run/swaps /proc/swaps", "umount /proc/swaps", "swapoff -a"},
			{"systemctl stop containerd", "systemctl start containerd", "systemctl start containerd"},
			// Only a real start finds that the port is taken.
			{"sed -i 's/^kind:/port: 22\\n&/' " + config + "; systemctl restart kubelet; until [ $(systemctl show --value -p NRestarts kubelet) != 0 ]; do sleep 0.1; done",
				"systemctl restart kubelet", "keeps exiting"},
		} {
			c.sh("cp1", fault[0])
			rollout().refused(fault[2])
			c.sh("cp1", "cp /root/config.yaml "+config+"\n"+fault[1])
		}
		running.checkUnchanged()
	})

	c.chapter("nor does a member change or an endpoint sync", func() {
		restore := c.expireKubeletCertificate("cp2")
		running := c.list("pidof etcd kubelet", c.members...)
		c.requorum("member", "replace", "cp2", "--host", "cp1", "--yes", "--json").refused("cp2", "expired")
		setServers := func(ip string) {
			c.sh("cp2", "sed -i 's,--etcd-servers=.*,--etcd-servers=https://"+ip+":2379,' "+manifests+"kube-apiserver.yaml")
		}
		setServers(address("cp1"))
		c.startEndpoints("sync", "--yes").refused("cp2", "expired")
		setServers("127.0.0.1")
		running.checkUnchanged()
		restore()
	})

	c.chapter("an expired certificate is found before anything stops, and the printed command cures it", func() {
		c.putMegabytes("cp1", 12)
		c.loseAllBut("cp1")
		c.expireKubeletCertificate("cp1")
		running := c.list("pidof etcd kubelet", "cp1")
		c.recover("cp1", "--dry-run").mentions("renew the certificates").ends(exitOK, "planned")
		r := c.requorum("status", "--host", "cp1").exits(exitNo).mentions("expired")
		running.checkUnchanged()
		text := strings.Join(strings.Fields(strings.Join(r.stderr, " ")+" "+r.stdout.String()), " ")
		cure := regexp.MustCompile(`"(mv [^"]*)"`).FindStringSubmatch(text)
		if cure == nil {
			c.Fatal("no command was printed")
		}
		c.sh("cp1", cure[1])
	})

	// The joiners' probes allow about 12 seconds. In the last part, the database needs twice that to reach the first of them.
	for _, host := range c.others("cp1") {
		c.sh(host, "sed -i '/startupProbe:/,/timeoutSeconds/{s/failureThreshold.*/failureThreshold: 12/;s/periodSeconds.*/periodSeconds: 1/;"+
			"s/initialDelaySeconds.*/initialDelaySeconds: 0/;s/timeoutSeconds.*/timeoutSeconds: 1/}' "+manifests+"etcd.yaml")
	}

	c.chapter("the kubelet's journal says why a pod does not appear", func() {
		const pod = manifests + "etcd.yaml"
		c.sh("cp1", "sed -i 's,image: rig.invalid/,&missing/,; s/IfNotPresent/Never/' "+pod)
		c.recover("cp1", shortTimeout).mentions("from kubelet on cp1", "ErrImageNeverPull").ends(exitFailed, "failed")
		c.sh("cp1", "sed -i s,/missing/,/, "+pod+"; systemctl restart kubelet")
	})

	c.chapter("a startup probe does not kill a slow learner", func() {
		lift := c.throttle("cp1", "4mbit")
		r := c.startRecovery("cp1")
		r.at("done promote:", func(string) { lift() })
		r.recoveredFrom("cp1")
	})
}
