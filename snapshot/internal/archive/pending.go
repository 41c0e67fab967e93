package archive

import (
	"context"
	"errors"
	"io"

	"github.com/requorum/requorum/snapshot"
)

var errPending = errors.New("not implemented yet")

// SniffBytes is how much of a file Sniff wants.
const SniffBytes = 4096

// String describes a format to people.
func (f Format) String() string { return "" }

// Sniff tells the outermost layer of what could be a backup.
func Sniff(head []byte) (Kind, bool) { return "", false }

// Unpack opens a backup. The caller closes the result.
func Unpack(ctx context.Context, in Input, opts Options) (*Contents, error) { return nil, errPending }

// Pack writes a snapshot file to w.
func Pack(ctx context.Context, w io.Writer, snapshotFile string, opts PackOptions) error {
	return errPending
}

// Receive writes the stream of etcd's Snapshot call to a new file, checked and synced.
func Receive(ctx context.Context, stream io.Reader, path string, progress func(done, total int64)) (snapshot.Summary, error) {
	return snapshot.Summary{}, errPending
}
