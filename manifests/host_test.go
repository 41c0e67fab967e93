package manifests

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
)

const (
	etcdPod  = "/etc/kubernetes/manifests/etcd.yaml"
	etcdUnit = "/etc/systemd/system/etcd.service"
	etcdEnv  = "/etc/etcd.env"
	vendor   = "/usr/lib/systemd/system/etcd.service"
	override = etcdUnit + ".d/zz-initial-cluster.conf"
	wanted   = "cp1=https://10.0.0.1:2380,cp2=https://10.0.0.2:2380"
)

var pair = []Peer{{"cp1", []string{"https://10.0.0.1:2380"}}, {"cp2", []string{"https://10.0.0.2:2380"}}}

// tree maps host paths to contents. "LINK -> TARGET" is a symbolic link.
type tree map[string]string

// fataler is what testing.T and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func sample(t fataler, name string) tree {
	t.Helper()
	archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
	must(t, err)
	files := tree{}
	for _, file := range archive.Files {
		files["/"+file.Name] = string(file.Data)
	}
	return files
}

func (files tree) with(more tree) tree {
	all := maps.Clone(files)
	maps.Copy(all, more)
	return all
}

func (files tree) writeTo(t fataler, root string) {
	t.Helper()
	for name, content := range files {
		name, target, isLink := strings.Cut(name, " -> ")
		must(t, os.MkdirAll(filepath.Dir(root+name), 0o755))
		if isLink {
			must(t, os.Symlink(target, root+name))
		} else {
			must(t, os.WriteFile(root+name, []byte(content), 0o644))
		}
	}
}

func (files tree) host(t *testing.T) Search {
	t.Helper()
	root := t.TempDir()
	files.writeTo(t, root)
	return Search{root: root}
}

func discover(t fataler, s Search) Host {
	t.Helper()
	host, err := Discover(s)
	must(t, err)
	if host.Etcd == nil {
		t.Fatalf("no etcd was found")
	}
	return host
}

// rewrite writes Rewrite's result to the host, checks it by discovering afresh, and returns it.
func rewrite(t fataler, s Search, cluster []Peer) tree {
	t.Helper()
	before := *discover(t, s).Etcd
	files, err := Rewrite(s, before, cluster)
	must(t, err)
	changed := tree{}
	for _, file := range files {
		changed[file.Path] = string(file.Content)
	}
	changed.writeTo(t, s.root)
	before.InitialCluster, before.InitialClusterState, before.ForceNewCluster = cluster, "existing", false
	after := *discover(t, s).Etcd
	equal(t, before, after)
	again, err := Rewrite(s, after, cluster)
	must(t, err)
	equal(t, 0, len(again))
	return changed
}

func equal[T any](t fataler, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func wantError(t fataler, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

// podWith returns a manifest whose container has these lines, and /data on the host at /host.
func podWith(container string) string {
	return "kind: Pod\nmetadata: {name: etcd}\nspec:\n  volumes: [{name: d, hostPath: {path: /host}}]\n" +
		"  containers:\n  - volumeMounts: [{name: d, mountPath: /data}]\n    workingDir: /data\n    " +
		strings.ReplaceAll(container, "\n", "\n    ") + "\n"
}

func service(lines ...string) string { return "[Service]\n" + strings.Join(lines, "\n") + "\n" }

func enabled(unit string) string {
	return "/etc/systemd/system/multi-user.target.wants/" + unit + " -> ../" + unit
}
