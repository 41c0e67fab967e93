package engine

import (
	"sync/atomic"

	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/encoding/protowire"
)

// leanBackend hides the values while etcd indexes the keys. etcd has no use for
// them there, yet would copy every one, and hold 10,000 at a time.
type leanBackend struct {
	backend.Backend
	indexed atomic.Bool
}

func (b *leanBackend) ReadTx() backend.ReadTx {
	if b.indexed.Load() {
		return b.Backend.ReadTx()
	}
	return leanTx{b.Backend.ReadTx()}
}

type leanTx struct{ backend.ReadTx }

func (tx leanTx) UnsafeRange(bucket backend.Bucket, key, end []byte, limit int64) (keys, records [][]byte) {
	keys, records = tx.ReadTx.UnsafeRange(bucket, key, end, limit)
	if bucket.ID() == schema.Key.ID() {
		for i, record := range records {
			records[i] = withoutValue(record)
		}
	}
	return keys, records
}

// withoutValue returns a malformed record as it is, for etcd to refuse.
func withoutValue(record []byte) (lean []byte) {
	const valueField = 5
	for rest := record; len(rest) > 0; {
		field, _, n := protowire.ConsumeField(rest)
		if n < 0 {
			return record
		}
		if field != valueField {
			lean = append(lean, rest[:n]...)
		}
		rest = rest[n:]
	}
	return lean
}
