package manifests

import (
	"cmp"
	"crypto/x509"
	"path"
	"strings"
	"time"

	"github.com/requorum/requorum/manifests/internal/hostfs"
)

// kubeconfigs leaves out ~/.kube/config, which may be for another cluster, and
// users' homes: a kubeconfig can name a program to run.
func kubeconfigs(fsys *hostfs.FS) []string {
	var found []string
	for _, file := range []string{
		"/etc/kubernetes/admin.conf", "/etc/kubernetes/super-admin.conf",
		"/etc/kubernetes/admin.kubeconfig", "/etc/kubernetes/cluster-admin.kubeconfig",
		"/var/lib/kubernetes/admin.kubeconfig", "/root/admin.kubeconfig",
		openShiftKubeconfigs + "/localhost.kubeconfig", openShiftKubeconfigs + "/localhost-recovery.kubeconfig",
	} {
		if fsys.IsFile(file) {
			found = append(found, file)
		}
	}
	return found
}

func clientCerts(fsys *hostfs.FS, m *member, components []Component) []TLS {
	if !anyTLS(m.ListenClientURLs) || m.Client.Auto {
		return nil
	}
	dir := path.Dir(cmp.Or(m.Client.Cert, "/"))
	kubeadm := func(stem string) TLS { return TLS{Cert: path.Join(dir, stem+".crt"), Key: path.Join(dir, stem+".key")} }
	pairs := []TLS{kubeadm("healthcheck-client")}
	if m.OpenShift {
		pairs = []TLS{{Cert: m.Peer.Cert, Key: m.Peer.Key}} // as its own etcdctl does
	}
	for _, c := range components {
		if m.serves(c) {
			pairs = append(pairs, c.EtcdTLS)
		}
	}
	pairs = append(pairs, kubeadm("../apiserver-etcd-client"))
	// Kubespray names the server's pair member-HOST, and may copy every host's admin pair here.
	ownAdmin := path.Join(dir, "admin-"+strings.TrimPrefix(path.Base(m.Client.Cert), "member-"))
	for _, cert := range append([]string{ownAdmin}, fsys.Glob(path.Join(dir, "admin-*.pem"))...) {
		pairs = append(pairs, TLS{Cert: cert, Key: strings.TrimSuffix(cert, ".pem") + "-key.pem"})
	}
	etcdctl := func(names ...string) string {
		for _, name := range names {
			if file := m.command.Env["ETCDCTL_"+name]; file != "" {
				return m.command.HostPath(file)
			}
		}
		return ""
	}
	pairs = append(pairs, TLS{CA: etcdctl("CACERT", "CA_FILE"), Cert: etcdctl("CERT", "CERT_FILE"), Key: etcdctl("KEY", "KEY_FILE")})
	for _, own := range []TLS{m.Client, m.Peer, {Cert: m.Peer.DialCert, Key: m.Peer.DialKey}} {
		if chain, err := readChain(fsys, own.Cert); err == nil && allows(chain[0], x509.ExtKeyUsageClientAuth) {
			pairs = append(pairs, TLS{Cert: own.Cert, Key: own.Key})
		}
	}

	var current, expired []TLS
	seen := map[string]bool{}
	for _, pair := range pairs {
		if seen[pair.Cert] || !fsys.IsFile(pair.Cert) || !fsys.IsFile(pair.Key) {
			continue
		}
		seen[pair.Cert] = true
		if !fsys.IsFile(pair.CA) {
			pair.CA = m.Client.CA
		}
		if chain, err := readChain(fsys, pair.Cert); err == nil && time.Now().After(chain[0].NotAfter) {
			expired = append(expired, pair)
		} else {
			current = append(current, pair)
		}
	}
	return append(current, expired...)
}
