// Package inventory reads the optional file that lists a cluster's hosts.
package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

const (
	version  = 1
	maxBytes = 1 << 20
	maxHosts = 1000
)

// Host is one entry of the inventory.
type Host struct {
	// SSH is [user@]host[:port].
	SSH string `json:"ssh"`
	// Member is the etcd member's name.
	Member string `json:"member,omitempty"`
	// Manifest or Unit names the etcd to use on a host that has several.
	Manifest string `json:"manifest,omitempty"`
	Unit     string `json:"unit,omitempty"`
}

// Read returns the hosts that the file lists, in its order.
func Read(path string) ([]Host, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("inventory: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("inventory: %w", err)
	}
	hosts, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("inventory %s: %w", path, err)
	}
	return hosts, nil
}

// parse never descends below a host's keys, so aliases cannot multiply its work.
func parse(data []byte) ([]Host, error) {
	root, err := document(data)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, at(root, `expected "hosts:" and a list of hosts below it`)
	}
	// A later version may have keys that this one does not know.
	if err := checkVersion(root); err != nil {
		return nil, err
	}
	top, err := fields(root, "version", "hosts")
	if err != nil {
		return nil, err
	}
	list := top["hosts"]
	switch {
	case list == nil:
		return nil, at(root, `there is no "hosts:" list`)
	case list.Kind != yaml.SequenceNode || len(list.Content) == 0:
		return nil, at(list, `"hosts" must be a list of at least one host, each on a line that starts with "- "`)
	case len(list.Content) > maxHosts:
		return nil, at(list, "more than %d hosts; list only the etcd hosts", maxHosts)
	}
	var hosts []Host
	lines := map[string]int{}
	for _, entry := range list.Content {
		host, identity, err := readHost(resolve(entry))
		if err != nil {
			return nil, err
		}
		names := []string{fmt.Sprintf("host %q", identity)}
		if host.Member != "" {
			names = append(names, fmt.Sprintf("member %q", host.Member))
		}
		for _, name := range names {
			if line, seen := lines[name]; seen {
				return nil, at(entry, "%s is already listed on line %d; remove one of them", name, line)
			}
			lines[name] = entry.Line
		}
		hosts = append(hosts, host)
	}
	return hosts, nil
}

func document(data []byte) (*yaml.Node, error) {
	if len(data) > maxBytes {
		return nil, errors.New("larger than 1 MiB; is this the right file?")
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New(`it is empty; write "hosts:" and a list of hosts below it`)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, at(&doc, "a second YAML document; put all the hosts in one list")
		default:
			root = doc.Content[0]
		}
	}
}

func checkVersion(root *yaml.Node) error {
	for i := 0; i+1 < len(root.Content); i += 2 {
		if root.Content[i].Value != "version" {
			continue
		}
		value := resolve(root.Content[i+1])
		switch n, err := strconv.Atoi(value.Value); {
		case err != nil || n < 1:
			return at(value, `"version" must be the number %d`, version)
		case n > version:
			return at(value, "version %d is newer than this requorum reads (%d); upgrade requorum", n, version)
		}
	}
	return nil
}

// readHost also returns what tells the host from others: its name and port.
func readHost(entry *yaml.Node) (host Host, identity string, err error) {
	values := map[string]*yaml.Node{"ssh": entry}
	if entry.Kind == yaml.MappingNode {
		if values, err = fields(entry, "ssh", "member", "manifest", "unit"); err != nil {
			return Host{}, "", err
		}
	}
	for _, field := range []struct {
		key string
		to  *string
	}{{"ssh", &host.SSH}, {"member", &host.Member}, {"manifest", &host.Manifest}, {"unit", &host.Unit}} {
		value := values[field.key]
		if value == nil || isNull(value) {
			continue
		}
		if value.Kind != yaml.ScalarNode || value.Tag != "!!str" {
			return Host{}, "", at(value, "%q must be text; put quotes around a number or an address in brackets", field.key)
		}
		*field.to = strings.TrimSpace(value.Value)
		if strings.ContainsFunc(*field.to, unicode.IsControl) {
			return Host{}, "", at(value, "%q holds a control character; write it on one line", field.key)
		}
	}
	switch {
	case host.SSH == "":
		return Host{}, "", at(entry, `this host has no "ssh: [user@]host[:port]"`)
	case host.Manifest != "" && host.Unit != "":
		return Host{}, "", at(entry, `give "manifest" or "unit", not both`)
	case host.Manifest != "" && !path.IsAbs(host.Manifest):
		return Host{}, "", at(values["manifest"], `"manifest" must be an absolute path on the host`)
	case strings.Contains(host.Unit, "/"):
		return Host{}, "", at(values["unit"], `"unit" must be a name such as etcd.service, not a path`)
	}
	identity, ok := hostAndPort(host.SSH)
	if !ok {
		return Host{}, "", at(values["ssh"], "%q is not [user@]host[:port]", host.SSH)
	}
	return host, identity, nil
}

func at(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}
