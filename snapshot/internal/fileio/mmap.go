package fileio

import (
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrMmapFault stands for a bad sector, or a file that was truncated while it was mapped.
var ErrMmapFault = errors.New("a mapped file cannot be read")

// Mmap returns the first size bytes of a file, or nil if they must be read instead. Touch them only in GuardMmap.
func Mmap(file *os.File, size int64) []byte {
	mapped, _ := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	return mapped
}

// Munmap takes what Mmap returned.
func Munmap(mapped []byte) {
	if mapped != nil {
		_ = unix.Munmap(mapped) // it fails only for other slices
	}
}

// GuardMmap runs fn, and turns the signal of a fault into ErrMmapFault.
func GuardMmap(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrMmapFault
		default:
			panic(r)
		}
	}()
	return fn()
}

// MmapReadable is Mmap for a file at rest that may have bad sectors. Those read as zeros, and their bytes are counted.
func MmapReadable(file *os.File, size int64) (mapped []byte, unreadable int, err error) {
	if mapped, err = unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, 0, err
	}
	const zeros = unix.MAP_FIXED | unix.MAP_ANON | unix.MAP_PRIVATE
	pageSize, at := os.Getpagesize(), 0
	touchRest := func() error {
		var sum byte
		for ; at < len(mapped); at += pageSize {
			sum += mapped[at]
		}
		runtime.KeepAlive(sum)
		return nil
	}
	for GuardMmap(touchRest) != nil {
		if _, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&mapped[at]), uintptr(pageSize), unix.PROT_READ, zeros); err != nil {
			Munmap(mapped)
			return nil, 0, err
		}
		unreadable += pageSize
	}
	return mapped, unreadable, nil
}
