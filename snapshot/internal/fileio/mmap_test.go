package fileio

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// A page past the end of a file faults as a bad sector does.
func TestUnreadablePagesAreZeros(t *testing.T) {
	size, path := os.Getpagesize(), filepath.Join(t.TempDir(), "file")
	readable := bytes.Repeat([]byte("x"), size)
	if err := os.WriteFile(path, readable, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	mapped, unreadable, err := MmapReadable(file, int64(3*size))
	if err != nil || unreadable != 2*size || !bytes.Equal(mapped, append(readable, make([]byte, 2*size)...)) {
		t.Errorf("%d bytes are unreadable: %v", unreadable, err)
	}
	Munmap(mapped)
}
