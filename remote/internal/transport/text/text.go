// Package text reads OpenSSH's files as people save them, matches its patterns,
// and makes what a host says safe to show.
package text

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"
)

// ReadFile returns a file of at most limit bytes, decoded by Decode.
func ReadFile(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return "", err
	}
	if int64(len(data)) > limit {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	return Decode(data), nil
}

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "")

// Decode returns UTF-8 with LF line ends and no byte order mark.
func Decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return newlines.Replace(string(data))
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return newlines.Replace(string(utf16.Decode(units)))
}

// OneLine joins lines with "; " and drops whatever could drive a terminal.
func OneLine(s string) string {
	var lines []string
	for line := range strings.Lines(s) {
		line = strings.Map(func(r rune) rune {
			if unicode.IsPrint(r) {
				return r
			}
			return ' '
		}, line)
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return strings.Join(lines, "; ")
}

const tailSize = 4 << 10

// Tail keeps the last 4 KiB written to it. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-tailSize):]
	return len(p), nil
}

// Reset forgets what has been written.
func (t *Tail) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = nil
}

// String returns what is kept, as OneLine gives it.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return OneLine(string(t.data))
}
