package manifests

import (
	"path"
	"slices"

	"github.com/requorum/requorum/manifests/internal/systemd"
)

func (f *fitter) checkKubelet() {
	catalog, err := systemd.Scan(f.fsys)
	if err != nil {
		f.obstruct("%v", err)
		return
	}
	units, _ := scanUnits(f.fsys, catalog)
	kubelet := findKubelet(units)
	if kubelet == nil {
		f.obstruct("etcd runs as a static pod, and this host has no kubelet; install it, and a container runtime")
		return
	}
	argv, _ := commandOf(kubelet.Argv, "kubelet")
	flags := kubernetesFlags(argv)
	exists := func(flag string) bool {
		return flags.last(flag) != "" && f.fsys.IsFile(kubelet.HostPath(flags.last(flag)))
	}
	// Before kubeadm has run, its drop-in names files that are not there.
	f.Unjoined = flags.last("config") != "" && !exists("config") ||
		flags.last("kubeconfig") != "" && !exists("kubeconfig") && !exists("bootstrap-kubeconfig")

	manifest := f.Etcd.Service.Path
	podPath, err := staticPodPath(f.fsys, kubelet)
	if err != nil {
		f.obstruct("%v", err)
		return
	}
	reads := func(file string) bool {
		matches, _ := path.Match(path.Clean(podPath), file)
		return matches || f.fsys.Resolve(podPath) == f.fsys.Resolve(file)
	}
	if !f.Unjoined && !slices.ContainsFunc([]string{manifest, path.Dir(manifest)}, reads) {
		f.obstruct("the kubelet reads its manifests from %s, so it would not run %s; set its staticPodPath as on the other hosts", podPath, manifest)
	}
}
