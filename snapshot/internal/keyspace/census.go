package keyspace

import (
	"bytes"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
)

// Census follows records, oldest first, to learn the names of the live keys and what encrypts each.
// There may be millions, so a key has no pointer for the garbage collector to follow.
type Census struct {
	hash func(name []byte) uint64
	// slots has an index into keys, under the hash of the name or else the next number that was free.
	slots map[uint64]uint32
	keys  []censusKey
	names []byte
	// encryptionKeys numbers the results of EncryptionKey.
	encryptionKeys map[string]uint32
}

type censusKey struct {
	nameEnd       int
	encryptionKey uint32
	live          bool
}

// NewCensus returns an empty Census.
func NewCensus() *Census {
	seed := maphash.MakeSeed()
	return &Census{
		hash:  func(name []byte) uint64 { return maphash.Bytes(seed, name) },
		slots: map[uint64]uint32{}, encryptionKeys: map[string]uint32{},
	}
}

// See takes the next put or deletion.
func (c *Census) See(r *Record) {
	encryptionKey := EncryptionKey(r.Value)
	number, known := c.encryptionKeys[encryptionKey]
	if !known {
		number = uint32(len(c.encryptionKeys))
		c.encryptionKeys[encryptionKey] = number
	}
	key := c.findOrAdd(r.Key)
	key.encryptionKey, key.live = number, !r.Deleted
}

func (c *Census) findOrAdd(name []byte) *censusKey {
	for slot := c.hash(name); ; slot++ {
		i, taken := c.slots[slot]
		if !taken {
			i = uint32(len(c.keys))
			c.slots[slot], c.names = i, append(c.names, name...)
			c.keys = append(c.keys, censusKey{nameEnd: len(c.names)})
		}
		if bytes.Equal(c.name(int(i)), name) {
			return &c.keys[i]
		}
	}
}

func (c *Census) name(i int) []byte {
	if i == 0 {
		return c.names[:c.keys[0].nameEnd]
	}
	return c.names[c.keys[i-1].nameEnd:c.keys[i].nameEnd]
}

// Names yields the names of the live keys.
func (c *Census) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for i, key := range c.keys {
			if key.live && !yield(string(c.name(i))) {
				return
			}
		}
	}
}

// Totals returns the number of live keys, and the encryption keys that their values need, sorted.
func (c *Census) Totals() (live int64, encryptionKeys []string) {
	needed := make([]bool, len(c.encryptionKeys))
	for _, key := range c.keys {
		if key.live {
			live++
			needed[key.encryptionKey] = true
		}
	}
	return live, slices.DeleteFunc(slices.Sorted(maps.Keys(c.encryptionKeys)), func(name string) bool {
		return name == "" || !needed[c.encryptionKeys[name]]
	})
}
