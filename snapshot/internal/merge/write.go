package merge

import (
	"context"
	"encoding/binary"
	"errors"
	"math"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

func (result *Result) keyValue(k liveKey) (*mvccpb.KeyValue, error) {
	if k.record != nil {
		return &k.record.parse().KeyValue, nil
	}
	s := k.logged
	value, err := result.follower.valueOf(*s)
	return &mvccpb.KeyValue{
		Key: []byte(result.follower.keys[k.key]), Value: value, Lease: s.lease,
		CreateRevision: s.created, ModRevision: s.modified, Version: s.version,
	}, err
}

// Write makes a new database of the live keys, the leases and these other buckets. It has no old revisions, and says
// so. step is told the bytes written. The caller syncs the file.
func (result *Result) Write(
	ctx context.Context, path string, buckets map[string][]boltfile.Pair, index uint64, step func(n int64),
) (err error) {
	options := &bbolt.Options{NoSync: true, NoGrowSync: true, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	for _, db := range result.follower.databases {
		options.InitialMmapSize = max(options.InitialMmapSize, 2*len(db.image.Bytes))
	}
	db, err := bbolt.Open(path, 0o600, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.Update(func(tx *bbolt.Tx) error { return result.writeSmallBuckets(tx, buckets, index) }); err != nil {
		return err
	}
	var last keyspace.Place
	for rest := result.live; len(rest) > 0; {
		const batchBytes = 8 << 20
		var written int64
		err := db.Update(func(tx *bbolt.Tx) error {
			keys := tx.Bucket([]byte(keyBucket))
			keys.FillPercent = 0.9 // as etcd has it
			for ; len(rest) > 0 && written < batchBytes; rest = rest[1:] {
				if last = after(last); last.Revision != rest[0].revision {
					last = start(rest[0].revision)
				}
				encoded, err := result.encode(rest[0])
				if err != nil {
					return err
				}
				if err := keys.Put(last.Bytes(), encoded); err != nil {
					return err
				}
				written += int64(keySize + len(encoded))
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		step(written)
	}
	return nil
}

func (result *Result) encode(k liveKey) ([]byte, error) {
	if k.record != nil {
		return k.record.leaf.database.bytesOf(k.record.record), nil
	}
	kv, err := result.keyValue(k)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(kv)
}

func (result *Result) writeSmallBuckets(tx *bbolt.Tx, buckets map[string][]boltfile.Pair, index uint64) (err error) {
	for _, name := range append([]string{keyBucket}, smallBuckets...) {
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	put := func(bucket string, key, value []byte) {
		err = errors.Join(err, tx.Bucket([]byte(bucket)).Put(key, value))
	}
	for name, pairs := range buckets {
		for _, pair := range pairs {
			put(name, pair.Key, pair.Value)
		}
	}
	for id, ttl := range result.leases {
		encoded, encodeErr := proto.Marshal(&leasepb.Lease{ID: id, TTL: ttl})
		err = errors.Join(err, encodeErr)
		put("lease", binary.BigEndian.AppendUint64(nil, uint64(id)), encoded)
	}
	compacted := start(result.Revision).Bytes()
	put("meta", []byte("consistent_index"), binary.BigEndian.AppendUint64(nil, index))
	put("meta", []byte("scheduledCompactRev"), compacted)
	put("meta", []byte("finishedCompactRev"), compacted)
	// etcdutl takes the revision from the last record, so an empty one marks it, as after a restore.
	if len(result.live) == 0 || result.live[len(result.live)-1].revision < result.Revision {
		put(keyBucket, keyspace.Place{Revision: result.Revision, Sub: math.MaxInt32}.Bytes(), []byte{})
	}
	return err
}
