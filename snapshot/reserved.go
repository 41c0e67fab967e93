package snapshot

import (
	"bytes"
	"math/rand/v2"
)

// ReservedPrefix starts the keys that requorum writes for its own use. They
// count as nobody's data, and a restore drops them.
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

// isReservedLease reports whether id could have come from ReservedLease.
func isReservedLease(id int64) bool { return id>>reservedLeaseBits == reservedLeaseTop }

func isReservedKey(key []byte) bool { return bytes.HasPrefix(key, []byte(ReservedPrefix)) }

// isReservedRange reports whether etcd's range [key, end) holds reserved keys only.
func isReservedRange(key, end []byte) bool {
	const pastPrefix = "/requorum0"
	return isReservedKey(key) && (len(end) == 0 || isReservedKey(end) || string(end) == pastPrefix)
}
