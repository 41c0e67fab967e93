package engine

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
)

// Identity is what a database must say to belong to a newly made WAL.
type Identity struct {
	members     map[string][]byte
	index, term uint64
}

// Found makes dataDir/member and walDir for a one-member cluster, complete but
// for the database. It has etcdutl restore an empty one, which takes
// milliseconds where a real one would be copied, hashed and opened four times.
func Found(dataDir, walDir, name string, peerURLs []string, token string) (Identity, error) {
	empty := dataDir + ".db"
	if err := Edit(empty, func(*DB) error { return nil }); err != nil {
		return Identity{}, err
	}
	id := Identity{members: map[string][]byte{}}
	path := filepath.Join(dataDir, "member", "snap", "db")
	err := guard(func(log *zap.Logger) error {
		err := snapshot.NewV3(log).Restore(snapshot.RestoreConfig{
			SnapshotPath:        empty,
			SkipHashCheck:       true,
			OutputDataDir:       dataDir,
			OutputWALDir:        walDir,
			Name:                name,
			PeerURLs:            peerURLs,
			InitialCluster:      name + "=" + strings.Join(peerURLs, ","+name+"="),
			InitialClusterToken: token,
		})
		if err != nil {
			return err
		}
		return id.read(log, path)
	})
	if err != nil {
		return Identity{}, err
	}
	return id, errors.Join(os.Remove(path), os.Remove(empty))
}

func (id *Identity) read(log *zap.Logger, path string) error {
	config := backend.DefaultBackendConfig(log)
	config.Path, config.MmapSize, config.UnsafeNoFsync = path, 0, true
	config.BackendFreelistType = bbolt.FreelistMapType
	be := backend.New(config)
	tx := be.ReadTx()
	tx.RLock()
	id.index, id.term = schema.UnsafeReadConsistentIndex(tx)
	err := tx.UnsafeForEach(schema.Members, func(k, v []byte) error {
		id.members[string(k)] = bytes.Clone(v)
		return nil
	})
	tx.RUnlock()
	return errors.Join(err, be.Close())
}

// Patch turns a replayed database into that of a new cluster.
type Patch struct {
	Identity Identity
	MemberID uint64
	// The revision goes from Replayed to Revision, and is marked compacted.
	Replayed, Revision int64
	// DropRecords are keys of the key bucket.
	DropRecords [][]byte
	DropLeases  []int64
}

// Patch applies p and clears the alarms, in one transaction. It leaves the
// cluster and storage versions as they are.
func (db *DB) Patch(p Patch) {
	db.stopApplier()
	db.update(func(tx backend.UnsafeReadWriter) {
		for _, bucket := range []backend.Bucket{schema.Members, schema.MembersRemoved, schema.Alarm} {
			tx.UnsafeDeleteBucket(bucket)
			tx.UnsafeCreateBucket(bucket)
		}
		for k, v := range p.Identity.members {
			tx.UnsafePut(schema.Members, []byte(k), v)
		}
		schema.UnsafeUpdateConsistentIndexForce(tx, p.Identity.index, p.Identity.term)
		if _, old := tx.UnsafeRange(schema.Meta, schema.MetaConfStateName, nil, 0); len(old) > 0 {
			schema.MustUnsafeSaveConfStateToBackend(db.log, tx, &raftpb.ConfState{Voters: []uint64{p.MemberID}})
		}
		for _, key := range p.DropRecords {
			tx.UnsafeDelete(schema.Key, key)
		}
		for _, id := range p.DropLeases {
			schema.UnsafeDeleteLease(tx, &leasepb.Lease{ID: id})
		}

		// etcd takes its revision from the last record. An empty one moves it,
		// and must not replace a real record when the revision stays.
		var sub int64
		if p.Revision == p.Replayed {
			sub = math.MaxInt32
		}
		tx.UnsafePut(schema.Key, revisionKey(p.Revision, sub), []byte{})
		mvcc.UnsafeSetScheduledCompact(tx, p.Revision)
	})
}
