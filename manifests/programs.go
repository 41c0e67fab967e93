package manifests

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/launch"
	"github.com/requorum/requorum/manifests/internal/pod"
	"github.com/requorum/requorum/manifests/internal/systemd"
)

// direct returns a command line from its real program on.
func direct(argv []string) []string { return argv[launch.Program(argv):] }

// scripted returns the commands in the script of "sh -c SCRIPT".
func scripted(argv []string) [][]string {
	if argv = direct(argv); len(argv) == 0 || !launch.IsShell(argv[0]) {
		return nil
	}
	return launch.ScriptCommands(strings.Join(argv[1:], "\n"))
}

func runs(argv []string, program string) bool {
	return len(argv) > 0 && launch.Name(argv[0]) == program
}

// isEtcdServer tells a server from the proxies that the same program can be.
func isEtcdServer(argv []string) bool {
	return runs(argv, "etcd") && (len(argv) == 1 || !slices.Contains([]string{"grpc-proxy", "gateway", "--version", "--help"}, argv[1]))
}

func (m *member) isProxy() bool {
	return m != nil && slices.Contains([]string{"on", "readonly"}, m.settings.Values["proxy"])
}

// hasServerSettings reports whether a command is given what only an etcd server needs.
func hasServerSettings(c launch.Command) bool {
	return c.Env["ETCD_LISTEN_PEER_URLS"] != "" || slices.ContainsFunc(c.Argv, func(arg string) bool {
		return strings.HasPrefix(arg, "--listen-peer-urls")
	})
}

// startsContainer reports whether a command runs an etcd server under Docker or the like.
func startsContainer(argv []string) bool {
	if len(argv) == 0 || !slices.Contains([]string{"docker", "podman", "nerdctl", "ctr", "rkt"}, launch.Name(argv[0])) {
		return false
	}
	isTool := func(arg string) bool {
		return slices.Contains([]string{"etcdctl", "etcdutl", "grpc-proxy", "gateway"}, launch.Name(arg))
	}
	isEtcd := func(arg string) bool { return pod.ImageName(arg) == "etcd" && !strings.Contains(arg, ":/") }
	return (slices.Contains(argv, "run") || slices.Contains(argv, "start")) && slices.ContainsFunc(argv, isEtcd) && !slices.ContainsFunc(argv, isTool)
}

func wrapped(file string) error {
	return fmt.Errorf("%w: %s starts etcd through a script or another program, which hides its settings; make it run etcd directly", errUnsupported, file)
}

var talos = regexp.MustCompile(`(?m)^ID="?talos"?\s*$`)

// otherProduct refuses an etcd that a distribution runs and recovers in its own way.
func otherProduct(fsys *hostfs.FS, catalog *systemd.Catalog, found *member, s Search) error {
	inUse := found != nil && found.Enabled || s.Unit != "" || s.Manifest != ""
	for _, product := range []struct{ name, program, unit string }{{"k3s", "k3s", "k3s.service"}, {"RKE2", "rke2", "rke2-server.service"}} {
		dir := "/var/lib/rancher/" + product.program + "/server/db/"
		ownsFound := found != nil && strings.HasPrefix(found.DataDir, dir)
		if ownsFound || s.Unit != "" && strings.TrimSuffix(s.Unit, ".service")+".service" == product.unit ||
			!inUse && (fsys.IsDir(dir+"etcd") || catalog.Enabled(product.unit)) {
			return fmt.Errorf("%w: %s manages its own etcd; stop %s on every server, and run \"%s server --cluster-reset\" on one", errUnsupported, product.name, product.unit, product.program)
		}
	}
	if release, _ := fsys.Read("/etc/os-release"); talos.Match(release) {
		return fmt.Errorf("%w: Talos manages its own etcd; recover it with \"talosctl bootstrap --recover-from SNAPSHOT\"", errUnsupported)
	}
	return nil
}
