package flow

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteBack is only a hint: the sync at the end reports any failure.
func startWriteBack(f *os.File, offset, n int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, n, unix.SYNC_FILE_RANGE_WRITE)
}
