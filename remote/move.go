package remote

import (
	"context"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/agent"
)

// MovedPath is a file that has an old address.
type MovedPath = agent.MovedPath

// PreviewMoves lists the files that ApplyMoves may rewrite.
func (h *Host) PreviewMoves(ctx context.Context, moves manifests.Moves) ([]MovedPath, error) {
	return agent.PreviewMoves.Call(ctx, h.client, agent.MoveRequest{Selector: h.selector, Moves: moves}, nil)
}

// ApplyMoves puts new addresses in the host's files, and keeps the old files for PutBackLeaves.
// Unless the host is fenced, it leaves the manifests, the units and etcd's configuration alone.
func (h *Host) ApplyMoves(ctx context.Context, run string, moves manifests.Moves, fenced bool) error {
	return call(ctx, h, agent.ApplyMoves, agent.MoveRequest{Run: run, Selector: h.selector, Moves: moves, Fenced: fenced})
}
