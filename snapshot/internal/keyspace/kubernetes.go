package keyspace

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	registryPrefix  = "/registry"
	openShiftPrefix = "/kubernetes.io"
	// openShiftAPIPrefix is that of OpenShift's other API servers.
	openShiftAPIPrefix = "/openshift.io/"

	// These follow an API server's --etcd-prefix.
	systemNamespaceKey = "/namespaces/kube-system"
	kubeadmConfigKey   = "/configmaps/kube-system/kubeadm-config"
)

// KubernetesSigns collects the signs of a Kubernetes cluster from the keys it is shown.
type KubernetesSigns struct {
	// registry says that an object was seen outside OpenShift's prefixes, and openShift inside.
	registry, openShift bool
	// namespaces has one for each prefix, in the order of their writing.
	namespaces    []SystemNamespace
	KubeadmConfig bool
}

// SystemNamespace is a kube-system namespace, which makes the objects under its prefix a cluster.
type SystemNamespace struct{ Prefix, UID, Digest string }

// See takes a put.
func (k *KubernetesSigns) See(key, value []byte) {
	switch {
	case bytes.HasPrefix(key, []byte(openShiftPrefix+"/")), bytes.HasPrefix(key, []byte(openShiftAPIPrefix)):
		k.openShift = true
	case bytes.HasPrefix(key, []byte(registryPrefix+"/")),
		bytes.HasPrefix(value, []byte(protobufMagic)), bytes.HasPrefix(value, []byte("k8s:enc:")):
		k.registry = true
	}
	k.KubeadmConfig = k.KubeadmConfig || bytes.HasSuffix(key, []byte(kubeadmConfigKey))
	if prefix, ok := namespacePrefix(key); ok {
		k.seeNamespace(prefix, value)
	}
}

// SeeRecord takes a put or a deletion. A namespace is deleted when a cluster's keys move to another prefix.
func (k *KubernetesSigns) SeeRecord(r *Record) {
	if !r.Deleted {
		k.See(r.Key, r.Value)
	} else if prefix, ok := namespacePrefix(r.Key); ok {
		k.namespaces = slices.DeleteFunc(k.namespaces, func(n SystemNamespace) bool { return n.Prefix == prefix })
	}
}

func namespacePrefix(key []byte) (string, bool) {
	if prefix, ok := bytes.CutSuffix(key, []byte(systemNamespaceKey)); ok {
		return cmp.Or(string(prefix), "/"), true
	}
	return "", false
}

func (k *KubernetesSigns) seeNamespace(prefix string, value []byte) {
	const maxUnusual = 64
	// API servers race to create the namespace, and the first one wins.
	if slices.ContainsFunc(k.namespaces, func(n SystemNamespace) bool { return n.Prefix == prefix }) {
		return
	}
	found := SystemNamespace{Prefix: prefix, UID: objectUID(value)}
	if EncryptionKey(value) != "" {
		found.Digest = fmt.Sprintf("%x", sha256.Sum256(value))
	}
	isObject := found.UID != "" || found.Digest != ""
	if isUsualPrefix(prefix) || isObject && len(k.namespaces) < maxUnusual {
		k.namespaces = append(k.namespaces, found)
	}
}

// Cluster picks the cluster's namespace: one under a usual prefix, or else the oldest. The prefix of a custom resource
// called "namespaces" lies below the real one.
func (k *KubernetesSigns) Cluster() (best SystemNamespace, found bool) {
	for _, n := range k.namespaces {
		better := !isUsualPrefix(best.Prefix) && (isUsualPrefix(n.Prefix) || isUnder(best.Prefix, n.Prefix))
		if !found || better {
			best, found = n, true
		}
	}
	return best, found
}

func isUsualPrefix(prefix string) bool { return prefix == registryPrefix || prefix == openShiftPrefix }

func isUnder(key, prefix string) bool {
	return strings.HasPrefix(key, strings.TrimSuffix(prefix, "/")+"/")
}

// WithoutNamespaces returns a copy of k that has seen no kube-system namespace.
func (k *KubernetesSigns) WithoutNamespaces() KubernetesSigns {
	return KubernetesSigns{registry: k.registry, openShift: k.openShift, KubeadmConfig: k.KubeadmConfig}
}

// Incomplete reports whether more keys could add to what is known.
func (k *KubernetesSigns) Incomplete() bool {
	lacksNamespace := (k.registry || k.openShift) && len(k.namespaces) == 0
	return lacksNamespace || k.registry && !k.KubeadmConfig
}

var uidShape = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)

// objectUID returns the UID of a stored object, or nothing if it is encrypted.
func objectUID(value []byte) string { return uidShape.FindString(metadataOf(value).UID) }

var encryptedValue = regexp.MustCompile(`^k8s:enc:([a-z0-9]+):v[0-9]+:([^:]+):`)

// EncryptionKey returns "provider:name" for a value that an API server encrypted.
func EncryptionKey(value []byte) string {
	const maxPrefix = 512
	if !bytes.HasPrefix(value, []byte("k8s:enc:")) {
		return ""
	}
	match := encryptedValue.FindSubmatch(value[:min(len(value), maxPrefix)])
	if match == nil {
		return ""
	}
	return string(match[1]) + ":" + string(match[2])
}

// EncryptionNeeds maps a key of etcd to the encryption keys that its value may need.
type EncryptionNeeds map[string][]string

// Add takes a put.
func (n EncryptionNeeds) Add(key, value []byte) {
	if name := EncryptionKey(value); name != "" && !slices.Contains(n[string(key)], name) {
		n[string(key)] = append(n[string(key)], name)
	}
}

// Forget drops the values that a logged request replaces or deletes. unhindered says that neither auth nor an alarm can
// have refused the request.
func (n EncryptionNeeds) Forget(r *pb.InternalRaftRequest, unhindered bool) {
	if put := r.GetPut(); unhindered && put != nil && put.Lease == 0 && !put.IgnoreValue {
		delete(n, string(put.Key))
	}
	if del := r.GetDeleteRange(); unhindered && del != nil {
		delete(n, string(del.Key))
		if end := string(del.RangeEnd); end != "" {
			maps.DeleteFunc(n, func(key string, _ []string) bool {
				return key > string(del.Key) && (key < end || end == "\x00")
			})
		}
	}
}

// Names returns, in order, the encryption keys of the values under the cluster's prefix.
func (n EncryptionNeeds) Names(signs *KubernetesSigns) (names []string) {
	cluster, found := signs.Cluster()
	for key, needed := range n {
		if !found || isUnder(key, cluster.Prefix) {
			names = append(names, needed...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
