package keyspace

import (
	"bytes"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
)

// Census follows records, oldest first, to learn the names of the live keys and what encrypts each. There may be
// millions, so a key has no pointer for the garbage collector to follow, and no large slice is copied to grow.
type Census struct {
	hash func(name []byte) uint64
	// slots has a key's number, under the hash of its name or else the next hash that was free.
	slots  map[uint64]int
	blocks []*censusBlock
	// encryptionKeys numbers the results of EncryptionKey, from 1.
	encryptionKeys map[string]uint32
}

const blockKeys = 256

type censusBlock struct {
	names []byte
	// Name i lies between bounds i and i+1.
	bounds [blockKeys + 1]int
	// encryptionKeys has 0 for a key that is not live.
	encryptionKeys [blockKeys]uint32
}

func (b *censusBlock) name(i int) []byte { return b.names[b.bounds[i]:b.bounds[i+1]] }

// NewCensus returns an empty Census.
func NewCensus() *Census {
	seed := maphash.MakeSeed()
	return &Census{
		hash:  func(name []byte) uint64 { return maphash.Bytes(seed, name) },
		slots: map[uint64]int{}, encryptionKeys: map[string]uint32{},
	}
}

// See takes the next put or deletion.
func (c *Census) See(r *Record) {
	block, i := c.findOrAdd(r.Key)
	if r.Deleted {
		block.encryptionKeys[i] = 0
		return
	}
	encryptionKey := EncryptionKey(r.Value)
	if c.encryptionKeys[encryptionKey] == 0 {
		c.encryptionKeys[encryptionKey] = uint32(len(c.encryptionKeys) + 1)
	}
	block.encryptionKeys[i] = c.encryptionKeys[encryptionKey]
}

func (c *Census) findOrAdd(name []byte) (*censusBlock, int) {
	for slot := c.hash(name); ; slot++ {
		number, taken := c.slots[slot]
		if !taken {
			number = c.add(slot, name)
		}
		if block, i := c.blocks[number/blockKeys], number%blockKeys; bytes.Equal(block.name(i), name) {
			return block, i
		}
	}
}

func (c *Census) add(slot uint64, name []byte) (number int) {
	if number = len(c.slots); number%blockKeys == 0 {
		c.blocks = append(c.blocks, &censusBlock{})
	}
	block := c.blocks[number/blockKeys]
	block.names = append(block.names, name...)
	c.slots[slot], block.bounds[number%blockKeys+1] = number, len(block.names)
	return number
}

// live yields the name of each live key, and the number of its encryption key.
func (c *Census) live(yield func([]byte, uint32) bool) {
	for _, block := range c.blocks {
		for i, encryptionKey := range &block.encryptionKeys {
			if encryptionKey != 0 && !yield(block.name(i), encryptionKey) {
				return
			}
		}
	}
}

// Names yields the names of the live keys.
func (c *Census) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		c.live(func(name []byte, _ uint32) bool { return yield(string(name)) })
	}
}

// Totals returns the number of live keys, and the encryption keys that their values need, sorted.
func (c *Census) Totals() (keys int64, encryptionKeys []string) {
	needed := make([]bool, len(c.encryptionKeys)+1)
	for _, encryptionKey := range c.live {
		keys++
		needed[encryptionKey] = true
	}
	return keys, slices.DeleteFunc(slices.Sorted(maps.Keys(c.encryptionKeys)), func(name string) bool {
		return name == "" || !needed[c.encryptionKeys[name]]
	})
}
