package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/requorum/requorum/snapshot/internal/raftlog"
	"github.com/requorum/requorum/snapshot/internal/wire"
)

const (
	registryPrefix  = "/registry/"
	openShiftPrefix = "/kubernetes.io/"
)

// kubernetes collects the signs of a Kubernetes cluster from the keys it is shown.
type kubernetes struct {
	registry, openShift bool
	hasNamespace        bool
	uid                 string
	kubeadmConfig       bool
}

func (k *kubernetes) see(key, value []byte) {
	name, ok := bytes.CutPrefix(key, []byte(registryPrefix))
	k.registry = k.registry || ok
	if !ok {
		name, ok = bytes.CutPrefix(key, []byte(openShiftPrefix))
		k.openShift = k.openShift || ok
	}
	switch {
	case !ok:
	case string(name) == "configmaps/kube-system/kubeadm-config":
		k.kubeadmConfig = true
	// API servers race to create the namespace, and the first one wins.
	case string(name) == "namespaces/kube-system" && !k.hasNamespace:
		k.hasNamespace, k.uid = true, objectUID(value)
	}
}

// incomplete reports whether more keys could add to what is known.
func (k *kubernetes) incomplete() bool {
	return (k.registry || k.openShift) && !k.hasNamespace || k.registry && !k.kubeadmConfig
}

var uidShape = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)

// objectUID returns the UID of a stored object, or nothing if it is encrypted.
func objectUID(value []byte) string {
	var object struct{ Metadata struct{ UID string } }
	if message, ok := bytes.CutPrefix(value, []byte("k8s\x00")); ok {
		for _, field := range []int{2, 1, 5} { // Unknown.raw, metadata, uid
			f, _ := wire.Parse(message)
			message = f.Bytes[field]
		}
		object.Metadata.UID = string(message)
	} else if json.Unmarshal(value, &object) != nil {
		return ""
	}
	return uidShape.FindString(object.Metadata.UID)
}

var encryptedValue = regexp.MustCompile(`^k8s:enc:([a-z0-9]+):v[0-9]+:([^:]+):`)

// encryptionKey returns "provider:name" for a value that an API server encrypted.
func encryptionKey(value []byte) string {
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

// EncryptionKeys lists the keys that an API server needs to read the live
// values, such as "aescbc:key1" or "kms:vault". It may list one too many when
// only a replay could tell whether a logged request took effect. It reads every
// key, writes nothing, and works while etcd runs.
func EncryptionKeys(ctx context.Context, d Dirs) (names []string, err error) {
	err = withFiles(ctx, d, func(f *files) error {
		if err := f.readable(); err != nil {
			return err
		}
		needs, err := f.db.keyNeeds(ctx)
		if err != nil {
			return err
		}
		err = f.eachInTail(ctx, func(_ raftlog.Entry, c raftlog.Command) error {
			f.db.accounts.apply(c.Request)
			f.db.alarms.apply(c.Request.GetAlarm())
			needs.follow(c.Request, !f.db.accounts.enabled && len(f.db.alarms) == 0)
			return nil
		})
		names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(needs))...))))
		return err
	})
	return names, err
}

// keyNeeds maps a key of etcd to the encryption keys that its value may need.
type keyNeeds map[string][]string

// keyNeeds first maps the file, which leaves most of each value unread. That works only while nothing commits.
func (db *database) keyNeeds(ctx context.Context) (keyNeeds, error) {
	needs, live := keyNeeds{}, newLiveKeys()
	live.follow = func(r *record) {
		delete(needs, string(r.Key))
		needs.add(r.Key, r.Value)
	}
	if db.file == nil {
		return needs, nil
	}
	if err := db.check(ctx, live, func(context.Context) error { return nil }); !errors.Is(err, errChanged) {
		return needs, err
	}
	clear(needs)
	return needs, db.scan(ctx, func(r *record) error {
		live.follow(r)
		return nil
	})
}

func (n keyNeeds) add(key, value []byte) {
	if name := encryptionKey(value); name != "" && !slices.Contains(n[string(key)], name) {
		n[string(key)] = append(n[string(key)], name)
	}
}

// follow takes in a logged request; unhindered says that neither auth nor an
// alarm can have refused it.
func (n keyNeeds) follow(r *pb.InternalRaftRequest, unhindered bool) {
	if put := r.GetPut(); unhindered && put != nil && put.Lease == 0 && !put.IgnoreValue {
		delete(n, string(put.Key))
	}
	if del := r.GetDeleteRange(); unhindered && del != nil {
		delete(n, string(del.Key))
		if end := string(del.RangeEnd); end != "" {
			maps.DeleteFunc(n, func(key string, _ []string) bool { return key > string(del.Key) && (key < end || end == "\x00") })
		}
	}
	puts, _ := raftlog.Mutations(r)
	for _, put := range puts {
		n.add(put.Key, put.Value)
	}
}
