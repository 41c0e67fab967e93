package keyspace

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
)

// ObjectName identifies a Kubernetes object. A cluster-scoped one has no Namespace.
type ObjectName struct{ Resource, Namespace, Name string }

// objectPrefixes returns the values of --etcd-prefix to look under: the usual ones,
// and any other under which the keys have a kube-system namespace.
func objectPrefixes(keySets ...iter.Seq[string]) []string {
	const maxOthers = 1000
	others := map[string]bool{}
	for _, keys := range keySets {
		for key := range keys {
			if prefix, ok := strings.CutSuffix(key, systemNamespaceKey); ok {
				others[prefix+"/"] = true
			}
		}
	}
	// Longest first, since one may lie inside another.
	prefixes := []string{registryPrefix + "/", openShiftPrefix + "/", openShiftAPIPrefix}
	for prefix := range others {
		// A custom resource may be called namespaces too.
		parent, group := path.Split(strings.TrimSuffix(prefix, "/"))
		custom := strings.Contains(group, ".") && (others[parent] || slices.Contains(prefixes[:3], parent))
		if !custom && !slices.Contains(prefixes[:3], prefix) {
			prefixes = append(prefixes, prefix)
		}
	}
	slices.SortFunc(prefixes, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return prefixes[max(0, len(prefixes)-maxOthers):]
}

// storedAs has the resources whose keys do not start with their own name.
var storedAs = map[string]string{
	"services/specs":     "services",
	"services/endpoints": "endpoints",
	"minions":            "nodes",
	"controllers":        "replicationcontrollers",
	"ingress":            "ingresses",
}

// parseObjectKey reads PREFIX/[GROUP/]RESOURCE/[NAMESPACE/]NAME. Only a group has a dot.
func parseObjectKey(key string, prefixes []string) (ObjectName, bool) {
	i := slices.IndexFunc(prefixes, func(p string) bool { return strings.HasPrefix(key, p) })
	if i < 0 {
		return ObjectName{}, false
	}
	resource, rest, _ := strings.Cut(key[len(prefixes[i]):], "/")
	switch second, after, _ := strings.Cut(rest, "/"); {
	case strings.Contains(resource, ".") && second != "":
		resource, rest = second+"."+resource, after
	case storedAs[resource+"/"+second] != "":
		resource, rest = storedAs[resource+"/"+second], after
	case resource == "oauth" && prefixes[i] == openShiftAPIPrefix:
		resource, rest = resource+second, after
	default:
		resource = cmp.Or(storedAs[resource], resource)
	}
	object := ObjectName{Resource: resource, Name: rest}
	if namespace, name, ok := strings.Cut(rest, "/"); ok {
		object.Namespace, object.Name = namespace, name
	}
	if object.Resource == "" || object.Name == "" {
		return ObjectName{}, false
	}
	return object, true
}

// Objects counts Kubernetes objects.
type Objects struct {
	Total int64 `json:"total"`
	// ByResource has names such as "pods" and "widgets.example.com".
	ByResource map[string]int64 `json:"byResource"`
	// ByNamespace leaves out the ClusterScoped objects.
	ByNamespace   map[string]int64 `json:"byNamespace"`
	ClusterScoped int64            `json:"clusterScoped"`
}

// CountObjects returns nil if no key is a Kubernetes object.
func CountObjects(keys iter.Seq[string]) *Objects {
	objects := Objects{ByResource: map[string]int64{}, ByNamespace: map[string]int64{}}
	prefixes := objectPrefixes(keys)
	for key := range keys {
		object, ok := parseObjectKey(key, prefixes)
		if !ok {
			continue
		}
		objects.Total++
		objects.ByResource[object.Resource]++
		if object.Namespace == "" {
			objects.ClusterScoped++
		} else {
			objects.ByNamespace[object.Namespace]++
		}
	}
	if objects.Total == 0 {
		return nil
	}
	return &objects
}

// Names turns keys into the names of Kubernetes objects.
type Names struct{ prefixes []string }

// NamesAmong finds the prefixes under which these keys hold objects.
func NamesAmong(keys iter.Seq[string]) Names { return Names{objectPrefixes(keys)} }

// Of returns the zero value for a key that is no object.
func (n Names) Of(key string) ObjectName {
	object, _ := parseObjectKey(key, n.prefixes)
	return object
}
