package archive

import (
	"bytes"

	"filippo.io/age/armor"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
)

// SniffBytes is how much of a file Sniff wants.
const SniffBytes = 4096

const byteOrderMark = "\xef\xbb\xbf"

// Sniff tells the outermost layer of what could be a backup, from its start.
// Only Unpack can tell whether there is a database inside. A raw database
// starts as a Snapshot does.
func Sniff(head []byte) (Kind, bool) {
	at := func(offset int, magic string) bool {
		return len(head) >= offset && bytes.HasPrefix(head[offset:], []byte(magic))
	}
	_, database := boltfile.ClaimedSize(head)
	switch {
	case at(0, "\x1f\x8b\x08"):
		return Gzip, true
	// The second is a skippable frame, with which pzstd starts.
	case at(0, "\x28\xb5\x2f\xfd"), at(1, "\x2a\x4d\x18") && head[0]>>4 == 5:
		return Zstd, true
	case at(0, "PK\x03\x04"):
		return Zip, true
	case at(0, "age-encryption.org/"), armorStart(head) >= 0:
		return Age, true
	// After the others: zstd may store the start of a database as it is, and at the very same offset.
	case database:
		return Snapshot, true
	case at(257, "ustar"):
		return Tar, true
	}
	return "", false
}

// armorStart returns where an armored age file begins, or -1.
func armorStart(head []byte) int {
	text := bytes.TrimLeft(bytes.TrimPrefix(head, []byte(byteOrderMark)), " \t\r\n")
	if !bytes.HasPrefix(text, []byte(armor.Header)) {
		return -1
	}
	return len(head) - len(text)
}
