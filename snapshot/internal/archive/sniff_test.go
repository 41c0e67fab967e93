package archive

import (
	"encoding/binary"
	"testing"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
)

func TestZstdThatStoresADatabaseAsItIsIsStillZstd(t *testing.T) {
	head := make([]byte, SniffBytes)
	copy(head, "\x28\xb5\x2f\xfd")
	binary.LittleEndian.PutUint32(head[16:], 0xED0CDAED)
	if _, database := boltfile.ClaimedSize(head); !database {
		t.Fatal("these bytes do not also look like a database, so they prove nothing")
	}
	if kind, _ := Sniff(head); kind != Zstd {
		t.Errorf("got %s", kind)
	}
}
