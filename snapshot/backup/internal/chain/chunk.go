package chain

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// A chunk is zstd, perhaps in age, of: its entries, each after its length as a varint; its header, in JSON; the length
// of that in four bytes; and the SHA-256 of all these.

// MaxBytes bounds a chunk, packed or unpacked. It is above the largest request that etcd can be set to take.
const MaxBytes = 320 << 20

// Stamp says that the log ended at an entry at some time.
type Stamp struct {
	Index uint64    `json:"index"`
	Term  uint64    `json:"term"`
	Time  time.Time `json:"time"`
	// Late says that the entries up to here arrived unwatched, or at a member that was behind, and so may be much older.
	Late bool `json:"late,omitempty"`
}

// Contents is what a chunk holds.
type Contents struct {
	// ServerVersion is the release of the member's etcd, if that was known.
	ServerVersion string  `json:"serverVersion,omitempty"`
	Stamps        []Stamp `json:"stamps,omitempty"`

	entries, packed []byte
}

type header struct {
	Version int `json:"version"`
	// Name keeps a chunk from passing for another.
	Name string `json:"name"`
	Contents
}

// Add appends an entry in raft's encoding.
func (c *Contents) Add(encoded []byte) { c.entries = protowire.AppendBytes(c.entries, encoded) }

// Size is that of the entries.
func (c *Contents) Size() int { return len(c.entries) }

// Reset drops the entries and the stamps, and keeps the memory.
func (c *Contents) Reset() { c.entries, c.Stamps = c.entries[:0], nil }

// Each visits the entries.
func (c *Contents) Each(visit func(mark raftlog.Mark, encoded []byte) error) error {
	for rest := c.entries; len(rest) > 0; {
		encoded, size := protowire.ConsumeBytes(rest)
		if size < 0 {
			return errors.New("an entry is cut off")
		}
		mark, err := raftlog.MarkOf(encoded)
		if err != nil {
			return err
		}
		if err := visit(mark, encoded); err != nil {
			return err
		}
		rest = rest[size:]
	}
	return nil
}

// The options are valid, so neither can fail. The encoder is set to take little from a host that runs etcd.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxBytes))
		return d
	})
)

// Pack returns the file of a chunk, and sets the chunk's Bytes. The file is valid until contents is packed again.
func Pack(chunk *Chunk, contents *Contents, recipients []age.Recipient) ([]byte, error) {
	head, err := json.Marshal(header{Version, chunk.identity(), *contents})
	if err != nil {
		return nil, err
	}
	plain := binary.BigEndian.AppendUint32(append(contents.entries, head...), uint32(len(head)))
	sum := sha256.Sum256(plain)
	plain = append(plain, sum[:]...)
	packed := encoder().EncodeAll(plain, contents.packed[:0])
	// The buffers serve again, as garbage of their size would nearly double what a stream costs.
	contents.entries, contents.packed = plain[:len(contents.entries)], packed
	if len(recipients) > 0 {
		if packed, err = Encrypt(packed, recipients); err != nil {
			return nil, err
		}
	}
	chunk.Bytes = int64(len(packed))
	return packed, nil
}

// Encrypt returns a small file in age.
func Encrypt(plain []byte, recipients []age.Recipient) ([]byte, error) {
	var sealed bytes.Buffer
	sealed.Grow(len(plain) + len(plain)/1000 + 4096)
	w, err := age.Encrypt(&sealed, recipients...)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return sealed.Bytes(), err
}

// Unpack checks that a file is the chunk that its name promises. An error is a clause about the file.
func Unpack(chunk Chunk, packed []byte, identities []age.Identity) (*Contents, error) {
	if int64(len(packed)) != chunk.Bytes {
		return nil, fmt.Errorf("it has %d bytes, and was written with %d", len(packed), chunk.Bytes)
	}
	if chunk.Ending != ".zst" {
		opened, err := age.Decrypt(bytes.NewReader(packed), identities...)
		if err == nil {
			packed, err = io.ReadAll(opened)
		}
		if err != nil {
			return nil, fmt.Errorf("it cannot be decrypted: %w", err)
		}
	}
	plain, err := decoder().DecodeAll(packed, nil)
	if err != nil {
		return nil, fmt.Errorf("it cannot be unpacked: %w", err)
	}
	return parse(chunk, plain)
}

func parse(chunk Chunk, plain []byte) (*Contents, error) {
	end := len(plain) - sha256.Size - 4
	if end < 0 || sha256.Sum256(plain[:end+4]) != [sha256.Size]byte(plain[end+4:]) {
		return nil, errors.New("it does not match its SHA-256 hash")
	}
	var h header
	start := int64(end) - int64(binary.BigEndian.Uint32(plain[end:]))
	if start < 0 || json.Unmarshal(plain[start:end], &h) != nil || h.Version != Version {
		return nil, errors.New("its header cannot be read")
	}
	if h.Name != chunk.identity() {
		return nil, fmt.Errorf("it holds another chunk, %.200q", h.Name)
	}
	last := chunk.Previous
	h.entries = slices.Clip(plain[:start])
	err := h.Each(func(mark raftlog.Mark, _ []byte) error {
		if mark.Index != last.Index+1 || mark.Term != chunk.Last.Term {
			return fmt.Errorf("it has entry %d of term %d out of order", mark.Index, mark.Term)
		}
		last = mark
		return nil
	})
	if err == nil && last != chunk.Last {
		err = fmt.Errorf("it ends at entry %d, and not as its name says", last.Index)
	}
	return &h.Contents, err
}
