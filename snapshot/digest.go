package snapshot

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// Digest summarises a set of keys, whatever their order. It covers each key's
// name, value, create and mod revision, version and lease. The zero value is
// ready to use.
type Digest struct {
	sum  [sha256.Size / 8]uint64
	keys int64
}

// Add counts kv, unless it lies under ReservedPrefix.
func (d *Digest) Add(kv *mvccpb.KeyValue) {
	if !isReservedKey(kv.GetKey()) {
		d.add(hashKey(kv))
	}
}

type keyHash [sha256.Size]byte

func hashKey(kv *mvccpb.KeyValue) (hash keyHash) {
	fields := [...]int64{int64(len(kv.GetKey())), kv.GetCreateRevision(), kv.GetModRevision(), kv.GetVersion(), kv.GetLease()}
	head := make([]byte, 0, 8*len(fields))
	for _, n := range fields {
		head = binary.BigEndian.AppendUint64(head, uint64(n))
	}
	h := sha256.New()
	h.Write(head)
	h.Write(kv.GetKey())
	h.Write(kv.GetValue())
	h.Sum(hash[:0])
	return hash
}

// add sums the hashes, since XOR would cancel a key that is served twice.
func (d *Digest) add(hash keyHash) {
	var carry uint64
	for i := range d.sum {
		d.sum[i], carry = bits.Add64(d.sum[i], binary.BigEndian.Uint64(hash[8*i:]), carry)
	}
	d.keys++
}

// Sum returns the digest in hex, and how many keys it covers.
func (d *Digest) Sum() (digest string, keys int64) {
	var out []byte
	for _, word := range d.sum {
		out = binary.BigEndian.AppendUint64(out, word)
	}
	return hex.EncodeToString(out), d.keys
}
