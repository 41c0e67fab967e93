package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/launch"
	"github.com/requorum/requorum/manifests/internal/pod"
	"github.com/requorum/requorum/manifests/internal/settings"
	"github.com/requorum/requorum/manifests/internal/systemd"
	"github.com/requorum/requorum/manifests/internal/yamldoc"
)

const (
	defaultPodPath    = "/etc/kubernetes/manifests"
	kubeadmAnnotation = "kubeadm.kubernetes.io/etcd.advertise-client-urls"
	maxManifests      = 1000
)

type staticPod struct {
	*pod.Pod
	service Service
}

// staticPodPath returns the directory, file or pattern that the kubelet reads pods from.
func staticPodPath(fsys *hostfs.FS, kubelet *systemd.Unit) (string, error) {
	if kubelet == nil {
		return defaultPodPath, nil
	}
	argv, _ := commandOf(kubelet.Argv, "kubelet")
	flags := kubernetesFlags(argv)
	if dir := flags.last("pod-manifest-path"); dir != "" {
		return kubelet.HostPath(dir), nil
	}
	var configs []string
	if file := flags.last("config"); file != "" {
		configs = append(configs, kubelet.HostPath(file))
	}
	if dir := flags.last("config-dir"); dir != "" {
		configs = append(configs, fsys.Glob(path.Join(kubelet.HostPath(dir), "*.conf"))...)
	}
	found := defaultPodPath
	for _, file := range configs {
		config, err := yamldoc.Read(fsys, file)
		if err != nil && !hostfs.Missing(err) {
			return defaultPodPath, fmt.Errorf("cannot tell where the kubelet's manifests are; mend its config: %w", err)
		}
		switch dir := config.Get("staticPodPath").String(); {
		case path.IsAbs(dir):
			found = dir
		case dir != "":
			found = path.Join(path.Dir(configs[0]), dir)
		}
	}
	return found, nil
}

func manifestFiles(fsys *hostfs.FS, podPath string) ([]string, error) {
	var files []string
	for _, match := range fsys.Glob(podPath) {
		if fsys.IsFile(match) {
			files = append(files, match)
			continue
		}
		names, err := fsys.List(match)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if name[0] != '.' {
				files = append(files, path.Join(match, name))
			}
		}
	}
	if len(files) > maxManifests {
		return nil, fmt.Errorf("%s holds more than the limit of %d files; move out those that are not manifests", podPath, maxManifests)
	}
	return files, nil
}

func hasManifestExtension(file string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".manifest"}, path.Ext(file))
}

// byOriginality puts etcd.yaml before etcd-old.yaml, and that before etcd.bak.
func byOriginality(a, b string) int {
	rank := func(file string) int {
		if hasManifestExtension(file) {
			return 0
		}
		return 1
	}
	mentions := func(file string) int {
		if name := path.Base(file); strings.HasPrefix(name, "etcd") || strings.HasPrefix(name, "kube-") {
			return 0
		}
		return 1
	}
	return cmp.Or(rank(a)-rank(b), mentions(a)-mentions(b), len(a)-len(b), strings.Compare(a, b))
}

// scanPods returns each pod once, a named manifest first. An unreadable file
// counts only when it is named as etcd's own manifest is.
func scanPods(fsys *hostfs.FS, podPath, named string) (pods []staticPod, broken []candidate, err error) {
	files, err := manifestFiles(fsys, podPath)
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(files, byOriginality)
	if named != "" {
		named = path.Clean(named)
		files = slices.DeleteFunc(files, func(file string) bool {
			return path.Base(file) == path.Base(named) && fsys.Resolve(path.Dir(file)) == fsys.Resolve(path.Dir(named))
		})
		files = slices.Insert(files, 0, named)
	}
	for _, file := range files {
		p, err := pod.Read(fsys, file)
		switch {
		case err != nil && file == named:
			return nil, nil, err
		case errors.Is(err, fs.ErrPermission):
			return nil, nil, fmt.Errorf("%w; run as root", err)
		case err != nil:
			if stem := strings.TrimSuffix(path.Base(file), path.Ext(file)); hasManifestExtension(file) && (stem == "etcd" || stem == "etcd-pod") {
				broken = append(broken, candidate{err: fmt.Errorf("%w; mend it, or move it out of the manifest directory", err)})
			}
			continue
		}
		if i := slices.IndexFunc(pods, func(q staticPod) bool { return q.Name == p.Name && q.Namespace == p.Namespace }); i >= 0 {
			pods[i].service.Duplicates = append(pods[i].service.Duplicates, file)
			slices.Sort(pods[i].service.Duplicates)
		} else {
			pods = append(pods, staticPod{p, Service{Kind: StaticPod, Path: file}})
		}
	}
	return pods, broken, nil
}

func podCandidates(fsys *hostfs.FS, p staticPod) []candidate {
	if c, ok := openShiftCandidate(fsys, p); ok {
		return []candidate{c}
	}
	var servers, hidden []candidate
	for _, container := range p.Containers {
		c := candidate{name: "manifest: " + p.Path, enabled: true}
		isServer := isEtcdServer(direct(container.Argv))
		switch {
		case isServer && !launch.Assigns(container.Argv, settings.EnvPrefix):
			_, kubeadm := p.Annotations[kubeadmAnnotation]
			c.member, c.err = readMember(fsys, Etcd{
				Service: p.service, Files: []string{p.Path}, Enabled: true,
				ImageVersion: pod.ImageVersion(container.Image), User: container.User, Kubeadm: kubeadm,
			}, container.Command)
			if !c.member.isProxy() {
				servers = append(servers, c)
			}
		case isServer || slices.ContainsFunc(scripted(container.Argv), isEtcdServer) || hasServerSettings(container.Command):
			c.err = wrapped(p.Path)
			hidden = []candidate{c}
		}
	}
	if len(servers) > 0 {
		return servers // a sidecar may well be given the server's settings
	}
	return hidden
}
