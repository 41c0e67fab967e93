package manifests

import (
	"fmt"
	"path/filepath"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/launch"
	"github.com/requorum/requorum/manifests/internal/pod"
	"github.com/requorum/requorum/manifests/internal/settings"
	"github.com/requorum/requorum/manifests/internal/systemd"
	"github.com/requorum/requorum/manifests/internal/text"
)

// member is an etcd together with what it was read from.
type member struct {
	Etcd
	settings *settings.Settings
	command  launch.Command
	// repair, if set, makes systemd read an environment file as it was read here.
	repair text.Edit
}

// FromConfigFile describes an etcd that is started with --config-file=path.
// Relative paths are taken from the current directory, as such a child would take them.
func FromConfigFile(path string) (Etcd, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Etcd{}, err
	}
	m, err := processMember(hostfs.New("", nil), path)
	if err != nil {
		return Etcd{}, err
	}
	return m.Etcd, nil
}

func processMember(fsys *hostfs.FS, file string) (*member, error) {
	s, err := settings.FromFile(fsys, file)
	if err != nil {
		return nil, err
	}
	m := &member{Etcd: Etcd{Service: Service{Kind: Process, Path: file}, Files: []string{file}}, settings: s}
	m.command.HostPath = func(name string) string {
		absolute, _ := filepath.Abs(name) // "" is reported as a path that the host lacks
		return absolute
	}
	return m, m.interpret()
}

// readMember fills in e from the command that starts it.
func readMember(fsys *hostfs.FS, e Etcd, command launch.Command) (*member, error) {
	s, err := settings.Read(fsys, command)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.Service.Path, err)
	}
	if s.ConfigFile != "" {
		e.Files = []string{s.ConfigFile}
	}
	m := &member{Etcd: e, settings: s, command: command}
	return m, m.interpret()
}

func reread(fsys *hostfs.FS, service Service) (*member, error) {
	switch service.Kind {
	case Process:
		return processMember(fsys, service.Path)
	case StaticPod:
		p, err := pod.Read(fsys, service.Path)
		if err != nil {
			return nil, err
		}
		return only(podCandidates(fsys, staticPod{p, service}), service.Path)
	case Systemd:
		catalog, err := systemd.Scan(fsys)
		if err != nil {
			return nil, err
		}
		return namedUnit(fsys, catalog, service.Unit)
	}
	return nil, fmt.Errorf("unknown kind of service %q", service.Kind)
}

// discoverySetting returns a setting that makes etcd look its peers up, or "".
func (m *member) discoverySetting() string {
	for _, name := range discoverySettings {
		if m.settings.Values[name] != "" {
			return name
		}
	}
	return ""
}

// path returns the host path of the file that a setting names, or "".
func (m *member) path(setting string) string {
	if value := m.settings.Values[setting]; value != "" {
		return m.command.HostPath(value)
	}
	return ""
}
