// Package text edits a file by position and keeps its encoding and line endings.
package text

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/requorum/requorum/manifests/internal/hostfs"
)

const bom = "\uFEFF"

// File is a decoded text file.
type File struct {
	Path string
	// Text is UTF-8, without the byte order mark.
	Text  string
	BOM   bool
	order byteOrder // nil unless the file is UTF-16
}

type byteOrder interface {
	binary.ByteOrder
	binary.AppendByteOrder
}

// Span is a range of bytes in a File's Text.
type Span struct{ Start, End int }

// Edit is a file's whole new content.
type Edit struct {
	Path    string
	Content []byte
}

// Read reads and decodes a file.
func Read(fsys *hostfs.FS, path string) (*File, error) {
	data, err := fsys.Read(path)
	if err != nil {
		return nil, err
	}
	return Decode(path, data)
}

// Decode takes UTF-8, or UTF-16 with a byte order mark.
func Decode(path string, data []byte) (*File, error) {
	f := &File{Path: path, Text: string(data)}
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		f.order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		f.order = binary.BigEndian
	}
	if f.order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = f.order.Uint16(data[2*i:])
		}
		f.Text = string(utf16.Decode(units))
	}
	if strings.Contains(f.Text, "\x00") || f.order != nil && !bytes.Equal(f.encode(f.Text), data) {
		return nil, fmt.Errorf("%s is not a text file; save it as UTF-8", path)
	}
	f.Text, f.BOM = strings.CutPrefix(f.Text, bom)
	return f, nil
}

// UTF16 reports whether the file is saved as UTF-16.
func (f *File) UTF16() bool { return f.order != nil }

func (f *File) encode(s string) []byte {
	if f.order == nil {
		return []byte(s)
	}
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = f.order.AppendUint16(data, unit)
	}
	return data
}

// Slice returns the text of a span.
func (f *File) Slice(s Span) string { return f.Text[s.Start:s.End] }

// Replace returns the file with one span replaced.
func (f *File) Replace(s Span, with string) Edit {
	edited := f.Text[:s.Start] + with + f.Text[s.End:]
	if f.BOM {
		edited = bom + edited
	}
	return Edit{f.Path, f.encode(edited)}
}

// Insert returns the file with text added at an offset.
func (f *File) Insert(at int, s string) Edit { return f.Replace(Span{at, at}, s) }

// Newline returns the file's first line ending.
func (f *File) Newline() string {
	if ending := f.endingAt(f.LineEnd(0)); ending != "" {
		return ending
	}
	return "\n"
}

func (f *File) endingAt(at int) string {
	if strings.HasPrefix(f.Text[at:], "\r\n") {
		return "\r\n"
	}
	return f.Text[at:min(at+1, len(f.Text))]
}

// LineStart returns the start of the line that holds an offset.
func (f *File) LineStart(at int) int { return strings.LastIndexAny(f.Text[:at], "\r\n") + 1 }

// LineEnd returns where the line that holds an offset ends, before its line ending.
func (f *File) LineEnd(at int) int {
	if i := strings.IndexAny(f.Text[at:], "\r\n"); i >= 0 {
		return at + i
	}
	return len(f.Text)
}

// NextLine returns the start of the line after the one that holds an offset.
func (f *File) NextLine(at int) int {
	end := f.LineEnd(at)
	return end + len(f.endingAt(end))
}

// Line returns the number, from 1, of the line that holds an offset.
func (f *File) Line(at int) int {
	before := f.Text[:at]
	return 1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
}

// InsertLines returns the file with lines added after the one that holds an offset.
func (f *File) InsertLines(after int, lines ...string) Edit {
	newline := f.Newline()
	return f.Insert(f.LineEnd(after), newline+strings.Join(lines, newline))
}

// AppendLines returns the file with lines added at its end.
func (f *File) AppendLines(lines ...string) Edit {
	newline := f.Newline()
	added := strings.Join(lines, newline) + newline
	if f.LineStart(len(f.Text)) != len(f.Text) {
		added = newline + added
	}
	if strings.HasSuffix(strings.TrimRight(f.Text, "\r\n"), `\`) {
		added = newline + added // or the last line would continue into the new one
	}
	return f.Insert(len(f.Text), added)
}

// RemoveLines returns the file without the lines that a span touches.
func (f *File) RemoveLines(s Span) Edit {
	return f.Replace(Span{f.LineStart(s.Start), f.NextLine(s.End)}, "")
}
