// Package keyspace works on the records of etcd's key bucket, wherever they were read: it parses, digests, lists and
// compares them, finds the Kubernetes objects among them, and checks them against the writes in a WAL.
package keyspace

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// Record is one change in the key bucket. The marker that a restore leaves has an empty key.
type Record struct {
	mvccpb.KeyValue
	Place
	Deleted bool
}

// Place is a revision, and the position of a change within it.
type Place struct{ Revision, Sub int64 }

// Compare orders places as the key bucket does.
func (p Place) Compare(q Place) int {
	return cmp.Or(cmp.Compare(p.Revision, q.Revision), cmp.Compare(p.Sub, q.Sub))
}

// Bytes returns the place as a key of the key bucket, for a put.
func (p Place) Bytes() []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, revisionBytes), uint64(p.Revision))
	return binary.BigEndian.AppendUint64(append(key, '_'), uint64(p.Sub))
}

// ParsePlace returns the place in a key of the key bucket.
func ParsePlace(b []byte) (Place, bool) {
	revision, ok := ParseRevision(b)
	if !ok {
		return Place{}, false
	}
	return Place{revision, int64(binary.BigEndian.Uint64(b[9:]))}, true
}

// MaxCounter leaves room to add indexes and revisions without overflow.
const MaxCounter = 1 << 61

// ParseCounter reads a stored index, term or revision.
func ParseCounter(b []byte) (uint64, bool) {
	if len(b) != 8 || binary.BigEndian.Uint64(b) > MaxCounter {
		return 0, false
	}
	return binary.BigEndian.Uint64(b), true
}

// A revision is stored as 8 bytes, '_', 8 bytes that order the changes of one
// transaction, and 't' if the change was a deletion.
const revisionBytes = 17

// ParseRevision returns the revision in a key of the key bucket.
func ParseRevision(b []byte) (int64, bool) {
	badSuffix := len(b) > revisionBytes && string(b[revisionBytes:]) != "t"
	if len(b) < revisionBytes || b[8] != '_' || b[9] >= 0x80 || badSuffix {
		return 0, false
	}
	main, ok := ParseCounter(b[:8])
	return int64(main), ok
}

// ParseRecord points r into k and v.
func ParseRecord(r *Record, k, v []byte) error {
	// The fields of etcd's KeyValue.
	const known, bytesFields = 0b1111110, 1<<1 | 1<<5
	place, ok := ParsePlace(k)
	revision := place.Revision
	r.Place = place
	f, err := raftlog.ParseFields(v)
	r.Deleted, r.Key, r.Value = len(k) > revisionBytes, f.Bytes[1], f.Bytes[5]
	r.CreateRevision, r.ModRevision = int64(f.Int[2]), int64(f.Int[3])
	r.Version, r.Lease = int64(f.Int[4]), int64(f.Int[6])
	soundPut := r.ModRevision == revision && r.CreateRevision > 0 && r.CreateRevision <= revision && r.Version > 0
	soundChange := len(r.Key) > 0 && f.Only(known&^bytesFields, bytesFields) && (r.Deleted || soundPut)
	sound := soundChange || len(v) == 0 // a restore's marker is empty
	if !ok || err != nil || !sound {
		return boltfile.Corrupt("its record of revision %d is malformed", revision)
	}
	return nil
}

// ReservedPrefix starts requorum's own keys.
const ReservedPrefix = "/requorum/"

// etcd's own lease IDs are two bytes of member ID and then the clock in
// milliseconds, modulo 2^40. The third byte here is one that the clock passed
// in 2004 and reaches again in 2039.
const (
	reservedLeaseTop  = 0x727101
	reservedLeaseBits = 40
)

// ReservedLease returns a random ID for one of requorum's own leases.
func ReservedLease() int64 {
	return reservedLeaseTop<<reservedLeaseBits | rand.Int64N(1<<reservedLeaseBits)
}

// IsReservedLease reports whether id could have come from ReservedLease.
func IsReservedLease(id int64) bool { return id>>reservedLeaseBits == reservedLeaseTop }

// IsReservedKey reports whether key lies under ReservedPrefix.
func IsReservedKey(key []byte) bool { return bytes.HasPrefix(key, []byte(ReservedPrefix)) }

// IsReservedRange reports whether etcd's range [key, end) holds reserved keys only.
func IsReservedRange(key, end []byte) bool {
	const pastPrefix = "/requorum0"
	return IsReservedKey(key) && (len(end) == 0 || IsReservedKey(end) || string(end) == pastPrefix)
}
