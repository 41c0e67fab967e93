// Package mapping reads files in place, and survives those that fail meanwhile.
package mapping

import (
	"errors"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// ErrFault stands for a bad sector, or a file that was truncated while it was mapped.
var ErrFault = errors.New("a mapped file cannot be read")

// Map returns the first size bytes of a file, or nil if they must be read instead. Touch them only under Guard.
func Map(file *os.File, size int64) []byte {
	mapped, _ := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	return mapped
}

// Unmap takes what Map returned.
func Unmap(mapped []byte) {
	if mapped != nil {
		_ = unix.Munmap(mapped) // it fails only for other slices
	}
}

// Guard runs fn, and turns the signal of a fault into ErrFault.
func Guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(r)
		}
	}()
	return fn()
}
