package manifests

import (
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/launch"
	"github.com/requorum/requorum/manifests/internal/settings"
	"github.com/requorum/requorum/manifests/internal/systemd"
)

const maxScriptBytes = 64 << 10

// scanUnits returns the units that may matter, and those among them that run etcd.
func scanUnits(fsys *hostfs.FS, catalog *systemd.Catalog) (units []*systemd.Unit, candidates []candidate) {
	for _, name := range catalog.Names() {
		if !catalog.Mentions(name, "etcd", "kube") {
			continue
		}
		unit, err := catalog.Load(name)
		if err == nil && len(unit.Argv) == 0 {
			err = unit.Fault
		}
		switch {
		case err == nil:
			units = append(units, unit)
			candidates = append(candidates, unitCandidates(fsys, unit)...)
		case name != "etcd.service" || hostfs.Missing(err):
		case !catalog.Masked(name):
			candidates = append(candidates, candidate{enabled: catalog.Enabled(name), err: err})
		case catalog.Enabled(name):
			// Someone may have masked it in the outage. It counts if nothing else runs etcd.
			candidates = append(candidates, candidate{err: err})
		}
	}
	return units, candidates
}

func namedUnit(fsys *hostfs.FS, catalog *systemd.Catalog, name string) (*member, error) {
	unit, err := catalog.Load(name)
	if err != nil {
		return nil, err
	}
	return only(unitCandidates(fsys, unit), unit.Name)
}

func unitService(unit *systemd.Unit) Service {
	return Service{Kind: Systemd, Path: unit.Path, Unit: unit.Name}
}

func unitCandidates(fsys *hostfs.FS, unit *systemd.Unit) []candidate {
	argv := direct(unit.Argv)
	if len(argv) == 0 {
		return nil
	}
	c := candidate{name: "unit: " + unit.Name, enabled: unit.Enabled}
	binary := unit.Binary(argv[0])
	isServer := isEtcdServer(argv) || isEtcdServer(append([]string{fsys.Resolve(binary)}, argv[1:]...))
	script, isScript := readScript(fsys, binary)
	inner := slices.Concat(scripted(argv), script)
	if launch.IsShell(argv[0]) && len(argv) > 1 {
		script, _ = readScript(fsys, unit.HostPath(argv[len(argv)-1]))
		inner = append(inner, script...)
	}
	// A backup job may share etcd's environment file, or start a scratch etcd.
	kind, _ := unit.Setting("Type")
	isJob := kind == "oneshot" && unit.Name != "etcd.service"
	switch {
	case isServer && !isScript && !launch.Assigns(unit.Argv, settings.EnvPrefix):
		if c.member, c.err = unitMember(fsys, unit, binary); c.member.isProxy() {
			return nil
		}
	case isJob:
		return nil
	case startsContainer(argv) || slices.ContainsFunc(inner, startsContainer):
		c.err = fmt.Errorf("%w: %s runs etcd in a Docker or similar container; run the etcd binary on the host instead (in Kubespray, etcd_deployment_type: host)", errUnsupported, unit.Name)
	case isServer || slices.ContainsFunc(inner, isEtcdServer) || unit.Name == "etcd.service" && !runs(argv, "etcd"):
		c.err = wrapped(unit.Path)
	default:
		return nil
	}
	return []candidate{c}
}

func readScript(fsys *hostfs.FS, file string) (commands [][]string, isScript bool) {
	if head, _ := fsys.Head(file, 2); string(head) != "#!" {
		return nil, false
	}
	data, _ := fsys.Head(file, maxScriptBytes)
	return launch.ScriptCommands(string(data)), true
}

func unitMember(fsys *hostfs.FS, unit *systemd.Unit, binary string) (*member, error) {
	if unit.Fault != nil {
		return nil, unit.Fault
	}
	if unit.Remapped != "" {
		return nil, fmt.Errorf("%w: %s has %s=, so etcd's paths are not the host's; remove it and give etcd the host's paths", errUnsupported, unit.Name, unit.Remapped)
	}
	name, repair := unit.BehindBOM(settings.EnvPrefix)
	// Reading these as they were meant would point at other data than etcd has used.
	if strings.HasSuffix(name, "_DIR") || name == "ETCD_CONFIG_FILE" {
		return nil, fmt.Errorf("%s starts with a byte order mark, so systemd ignores its first line, %s; check where etcd's data is, and save the file without the mark", repair.Path, name)
	}
	e := Etcd{Service: unitService(unit), Files: unit.Files(), Binary: binary, User: unit.User, Enabled: unit.Enabled}
	m, err := readMember(fsys, e, unit.Command)
	if err == nil {
		m.repair = repair
	}
	return m, err
}

func findKubelet(units []*systemd.Unit) (found *systemd.Unit) {
	for _, unit := range units {
		if _, ok := commandOf(unit.Argv, "kubelet"); (ok || unit.Name == "kubelet.service") && (found == nil || unit.Enabled && !found.Enabled) {
			found = unit
		}
	}
	return found
}

func loadUnit(fsys *hostfs.FS, name string) (*systemd.Unit, error) {
	catalog, err := systemd.Scan(fsys)
	if err != nil {
		return nil, err
	}
	return catalog.Load(name)
}
