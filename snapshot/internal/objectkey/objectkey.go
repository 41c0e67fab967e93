// Package objectkey tells which Kubernetes object a key of etcd holds.
package objectkey

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Object has no Namespace if it is cluster-scoped.
type Object struct{ Resource, Namespace, Name string }

const openShift = "/openshift.io/"

// Prefixes returns the values of --etcd-prefix to look under: the usual ones,
// and any other under which the keys have a kube-system namespace.
func Prefixes(keySets ...iter.Seq[string]) []string {
	const marker, maxOthers = "/namespaces/kube-system", 1000
	others := map[string]bool{}
	for _, keys := range keySets {
		for key := range keys {
			if prefix, ok := strings.CutSuffix(key, marker); ok {
				others[prefix+"/"] = true
			}
		}
	}
	// Longest first, since one may lie inside another.
	prefixes := []string{"/registry/", "/kubernetes.io/", openShift}
	for prefix := range others {
		// A custom resource may be called namespaces too.
		parent, group := cutLast(strings.TrimSuffix(prefix, "/"))
		custom := strings.Contains(group, ".") && (others[parent] || slices.Contains(prefixes[:3], parent))
		if !custom && !slices.Contains(prefixes[:3], prefix) {
			prefixes = append(prefixes, prefix)
		}
	}
	slices.SortFunc(prefixes, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return prefixes[max(0, len(prefixes)-maxOthers):]
}

func cutLast(path string) (dir, last string) {
	i := strings.LastIndexByte(path, '/') + 1
	return path[:i], path[i:]
}

// storedAs has the resources whose keys do not start with their own name.
var storedAs = map[string]string{
	"services/specs":     "services",
	"services/endpoints": "endpoints",
	"minions":            "nodes",
	"controllers":        "replicationcontrollers",
	"ingress":            "ingresses",
}

// Parse reads PREFIX/[GROUP/]RESOURCE/[NAMESPACE/]NAME. Only a group has a dot.
func Parse(key string, prefixes []string) (Object, bool) {
	i := slices.IndexFunc(prefixes, func(p string) bool { return strings.HasPrefix(key, p) })
	if i < 0 {
		return Object{}, false
	}
	resource, rest, _ := strings.Cut(key[len(prefixes[i]):], "/")
	switch second, after, _ := strings.Cut(rest, "/"); {
	case strings.Contains(resource, ".") && second != "":
		resource, rest = second+"."+resource, after
	case storedAs[resource+"/"+second] != "":
		resource, rest = storedAs[resource+"/"+second], after
	case resource == "oauth" && prefixes[i] == openShift:
		resource, rest = resource+second, after
	default:
		resource = cmp.Or(storedAs[resource], resource)
	}
	object := Object{Resource: resource, Name: rest}
	if namespace, name, ok := strings.Cut(rest, "/"); ok {
		object.Namespace, object.Name = namespace, name
	}
	if object.Resource == "" || object.Name == "" {
		return Object{}, false
	}
	return object, true
}
