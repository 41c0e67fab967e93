package remote

import (
	"context"
	"io"

	"github.com/requorum/requorum/remote/internal/agent"
	"github.com/requorum/requorum/snapshot"
)

type (
	// DataFile is a database or a segment of the log, on a host.
	DataFile = agent.DataFile
	// SalvageRequest asks for a salvage of files that are on the host, or that it has borrowed.
	SalvageRequest = agent.SalvageRequest
	// Salvaged is the result of Host.Salvage.
	Salvaged = agent.Salvaged
)

// ListDataFiles lists a member's databases and log, and the spare databases that lie near them.
func (h *Host) ListDataFiles(ctx context.Context, dirs snapshot.Dirs) ([]DataFile, error) {
	return agent.ListDataFiles.Call(ctx, h.client, dirs, nil)
}

// ReadDataFile gives read the bytes of one of those files.
func (h *Host) ReadDataFile(ctx context.Context, file DataFile, read func(io.Reader) error) error {
	return agent.ReadDataFile.Call(ctx, h.client, file, nil, read)
}

// Borrow copies a file to the host under a relative name, and returns its path there. The copy lasts until Close, or
// until a run's Salvage. Progress counts bytes.
func (h *Host) Borrow(
	ctx context.Context, name string, size int64, content io.Reader, progress Progress,
) (string, error) {
	counted := io.TeeReader(content, &counter{total: size, progress: progress})
	return agent.Borrow.Call(ctx, h.client, agent.BorrowRequest{Name: name, Bytes: size}, counted)
}

// Salvage is snapshot.SalvageTo on the host, whatever the verdict. With no run it is a trial, which keeps nothing and
// needs no lock. A run's comes after Fence, and takes the place of StageBackup. Progress counts bytes.
func (h *Host) Salvage(ctx context.Context, req SalvageRequest, progress Progress) (Salvaged, error) {
	if req.Run == "" {
		return agent.TrySalvage.Call(ctx, h.client, req, progress)
	}
	return agent.Salvage.Call(ctx, h.client, req, progress)
}

// WritesAfter is snapshot.WritesAfter on the host.
func (h *Host) WritesAfter(ctx context.Context, dirs snapshot.Dirs, index uint64) (snapshot.LaterWrites, error) {
	return agent.WritesAfter.Call(ctx, h.client, agent.WritesRequest{Dirs: dirs, Index: index}, nil)
}
