package inventory

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// fields returns a mapping's values by key, with those that "<<" merges in.
func fields(mapping *yaml.Node, known ...string) (map[string]*yaml.Node, error) {
	values, err := ownFields(mapping, known, true)
	if err != nil || values["<<"] == nil {
		return values, err
	}
	if values["<<"].Kind != yaml.MappingNode {
		return nil, at(values["<<"], `"<<" must name one mapping`)
	}
	merged, err := ownFields(values["<<"], known, false)
	for key, value := range merged {
		if values[key] == nil {
			values[key] = value
		}
	}
	return values, err
}

func ownFields(mapping *yaml.Node, known []string, mayMerge bool) (map[string]*yaml.Node, error) {
	values := map[string]*yaml.Node{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key := resolve(mapping.Content[i])
		switch {
		case key.Value == "<<" && !mayMerge:
			return nil, at(key, `a merged mapping cannot merge another; write its keys out`)
		case key.Value != "<<" && !slices.Contains(known, key.Value):
			return nil, at(key, "unknown key %q; the keys here are %s", key.Value, strings.Join(known, ", "))
		case values[key.Value] != nil:
			return nil, at(key, "%q is given twice; remove one", key.Value)
		}
		values[key.Value] = resolve(mapping.Content[i+1])
	}
	return values, nil
}

// hostAndPort checks [user@]host[:port] and returns it without the user.
func hostAndPort(target string) (string, bool) {
	if strings.ContainsFunc(target, unicode.IsSpace) || strings.ContainsAny(target, ",/") || strings.IndexAny(target, "-@") == 0 {
		return "", false
	}
	host := strings.ToLower(target[strings.LastIndex(target, "@")+1:])
	if address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")); err == nil {
		return address.String(), true
	}
	if !strings.Contains(host, ":") {
		return host, host != "" && host[0] != '-'
	}
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		return "", false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return host, err == nil && number > 0 && name != "" && name[0] != '-'
}
