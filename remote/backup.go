package remote

import (
	"context"
	"io"
	"net"

	"github.com/requorum/requorum/remote/internal/agent"
	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
)

// DiskSnapshot replays a disk on the host, and gives read a standard snapshot of it. Progress counts the bytes replayed.
func (h *Host) DiskSnapshot(ctx context.Context, src snapshot.Source, progress Progress, read func(io.Reader) error) error {
	return agent.ReadStream(ctx, h.client, agent.DiskSnapshot, src, progress, read)
}

// DiskListing lists the keys of a disk, its log included. No value leaves the host. Progress counts bytes.
func (h *Host) DiskListing(ctx context.Context, src snapshot.Source, progress Progress) (*snapshot.Listing, error) {
	return readListing(ctx, h, agent.DiskListing, src, progress)
}

// ServedListing lists a server's keys, at the latest revision if req names none. No value leaves the host. Progress counts keys.
func (h *Host) ServedListing(ctx context.Context, req DigestRequest, progress Progress) (*snapshot.Listing, error) {
	return readListing(ctx, h, agent.ServedListing, req, progress)
}

// ListServer is Host.ServedListing for a server that this machine can dial.
func ListServer(ctx context.Context, req DigestRequest, progress Progress) (*snapshot.Listing, error) {
	if progress == nil {
		progress = func(int64, int64) {}
	}
	return agent.ListServer(ctx, req, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}, progress)
}

func readListing[Request any](ctx context.Context, h *Host, op wire.Op[Request, wire.None], req Request, progress Progress) (listing *snapshot.Listing, _ error) {
	err := agent.ReadStream(ctx, h.client, op, req, progress, func(r io.Reader) (err error) {
		listing, err = snapshot.ReadListing(r)
		return err
	})
	return listing, err
}
