package manifests

import (
	"cmp"
	"net"
	"path"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/yamldoc"
)

// openShiftKubeconfigs holds logins as system:admin, of the group system:masters.
const openShiftKubeconfigs = openShiftResources + "/kube-apiserver-certs/secrets/node-kubeconfigs"

// addOpenShiftConfig adds the flags that OpenShift's API server takes from its --openshift-config.
// An unreadable file adds only defaults: that server cannot start, but must still be fenced.
func (f flagValues) addOpenShiftConfig(fsys *hostfs.FS, file string) {
	config, _ := yamldoc.Read(fsys, file)
	fallBack := func(name string, values ...yamldoc.Node) {
		if len(f[name]) > 0 {
			return
		}
		for _, value := range values {
			if value.String() != "" {
				f[name] = append(f[name], value.String())
			}
		}
	}
	for _, argument := range config.Get("apiServerArguments").Fields() {
		fallBack(argument.Key(), argument.Items()...)
	}
	// Early releases have sections of their own for these.
	storage, serving := config.Get("storageConfig"), config.Get("servingInfo")
	fallBack("etcd-servers", storage.Get("urls").Items()...)
	fallBack("etcd-cafile", storage.Get("ca"))
	fallBack("etcd-certfile", storage.Get("certFile"))
	fallBack("etcd-keyfile", storage.Get("keyFile"))
	fallBack("etcd-prefix", storage.Get("storagePrefix"))
	fallBack("tls-cert-file", serving.Get("certFile"))
	f["etcd-prefix"] = []string{path.Join("/", cmp.Or(f.last("etcd-prefix"), "kubernetes.io"))}

	if host, port, err := net.SplitHostPort(serving.Get("bindAddress").String()); err == nil {
		if net.ParseIP(host).IsUnspecified() && serving.Get("bindNetwork").String() == "tcp6" {
			host = "::1"
		}
		f["bind-address"], f["secure-port"] = []string{host}, []string{port}
	}
}
