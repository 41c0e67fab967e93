package keyspace

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	objects := map[string]ObjectName{
		"/registry/pods/web/a":                                       {"pods", "web", "a"},
		"/registry/namespaces/kube-system":                           {"namespaces", "", "kube-system"},
		"/registry/minions/n1.example.com":                           {"nodes", "", "n1.example.com"},
		"/registry/services/specs/web/a":                             {"services", "web", "a"},
		"/registry/services/endpoints/web/a":                         {"endpoints", "web", "a"},
		"/registry/deployments/web/a":                                {"deployments", "web", "a"},
		"/registry/apiregistration.k8s.io/apiservices/v1.apps":       {"apiservices.apiregistration.k8s.io", "", "v1.apps"},
		"/registry/example.com/widgets/web/w":                        {"widgets.example.com", "web", "w"},
		"/registry/example.com/namespaces/kube-system":               {"namespaces.example.com", "", "kube-system"},
		"/kubernetes.io/configmaps/web/c":                            {"configmaps", "web", "c"},
		"/kubernetes.io/config.openshift.io/clusterversions/version": {"clusterversions.config.openshift.io", "", "version"},
		"/openshift.io/routes/web/r":                                 {"routes", "web", "r"},
		"/openshift.io/oauth/accesstokens/t":                         {"oauthaccesstokens", "", "t"},
		"/tenants/one/namespaces/kube-system":                        {"namespaces", "", "kube-system"},
		"/tenants/one/pods/web/a":                                    {"pods", "web", "a"},
		"/tenants/two/pods/web/a":                                    {},
		"/registry/health":                                           {},
		"/registry/pods/":                                            {},
		"compact_rev_key":                                            {},
	}
	prefixes := objectPrefixes(maps.Keys(objects))
	for key, want := range objects {
		if got, ok := parseObjectKey(key, prefixes); got != want || ok != (want != ObjectName{}) {
			t.Errorf("%s is %+v, want %+v", key, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("/a/namespaces/kube-system", "/a/b.c/d/e/f")
	f.Fuzz(func(t *testing.T, marker, key string) {
		o, ok := parseObjectKey(key, objectPrefixes(slices.Values([]string{marker, key})))
		if ok && (o.Resource == "" || o.Name == "" || !strings.HasSuffix(key, o.Name)) {
			t.Errorf("%q is %+v", key, o)
		}
	})
}
