package settings

import (
	"fmt"
	"strings"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/text"
	"github.com/requorum/requorum/manifests/internal/yamldoc"
)

// sections maps the file's nested mappings to the prefix of their flags.
var sections = map[string]string{"client-transport-security": "", "peer-transport-security": "peer-", "discovery-config": ""}

// nested are the settings that etcd ignores outside a section.
var nested = map[string]bool{
	"cert-file": true, "key-file": true, "client-cert-file": true, "client-key-file": true, "trusted-ca-file": true,
	"client-cert-auth": true, "auto-tls": true, "discovery-token": true, "discovery-endpoints": true,
}

type configFile struct {
	root  yamldoc.Node
	nodes map[string]yamldoc.Node
}

// FromFile returns the settings in a config file, beside which etcd ignores flags and variables.
func FromFile(fsys *hostfs.FS, path string) (*Settings, error) {
	root, err := yamldoc.Read(fsys, path)
	if err != nil {
		return nil, err
	}
	if !root.IsMapping() {
		return nil, fmt.Errorf("%s is not an etcd config file: it holds no \"key: value\" lines", path)
	}
	file := configFile{root, map[string]yamldoc.Node{}}
	for _, field := range root.Fields() {
		key := strings.ToLower(field.Key()) // etcd matches keys in any case
		if prefix, ok := sections[key]; ok {
			for _, inner := range field.Fields() {
				file.nodes[prefix+strings.ToLower(inner.Key())] = inner
			}
		} else if !nested[strings.TrimPrefix(key, "peer-")] {
			file.nodes[key] = field
		}
	}
	s := &Settings{Values: map[string]string{}, ConfigFile: path, Editor: file}
	for name, node := range file.nodes {
		values := []string{node.String()}
		if node.IsList() {
			if strings.HasSuffix(name, "-urls") || name == "initial-cluster" {
				return nil, fmt.Errorf("%s: etcd takes %s as one text with commas, not as a list", node.Where(), name)
			}
			values = nil
			for _, item := range node.Items() {
				values = append(values, item.String())
			}
		}
		if value := strings.Join(values, ","); value != "" {
			s.Values[name] = value
		}
	}
	return s, nil
}

func (f configFile) Set(name, value string) (text.Edit, error) {
	if node, ok := f.nodes[name]; ok {
		return node.Set(value)
	}
	return f.root.AppendField(yamldoc.Pair{Key: name, Value: value})
}

func (f configFile) Remove(name string) (text.Edit, error) { return f.nodes[name].Remove() }

func (configFile) Shadowed(string) bool { return false }
