package remote

import (
	"context"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/agent"
)

type (
	// Signature is a host's answer to SignAgain, for one certificate.
	Signature = agent.Signature
	// RenewedLeaf is a leaf as a survey found it, and its successor.
	RenewedLeaf = agent.RenewedLeaf
)

// SignAgain renews certificates, given in DER, with the CA keys that the host holds. It changes nothing.
func (h *Host) SignAgain(ctx context.Context, certificates [][]byte, moves manifests.Moves) ([]Signature, error) {
	request := agent.SignAgainRequest{Selector: h.selector, Certificates: certificates, Moves: moves}
	return agent.SignAgain.Call(ctx, h.client, request, nil)
}

// InstallLeaves writes renewed certificates, and keeps the old files for PutBackLeaves. It needs no Fence.
func (h *Host) InstallLeaves(ctx context.Context, run string, leaves []RenewedLeaf) error {
	return call(ctx, h, agent.InstallLeaves, agent.RenewRequest{Run: run, Selector: h.selector, Leaves: leaves})
}

// RestartReaders restarts the kubelet and the programs of the control plane whose certificates the run has renewed.
func (h *Host) RestartReaders(ctx context.Context, run string) error {
	return call(ctx, h, agent.RestartReaders, agent.RenewRequest{Run: run, Selector: h.selector})
}

// PutBackLeaves returns the files that the run has renewed or moved to what they were.
func (h *Host) PutBackLeaves(ctx context.Context, run string) error {
	return call(ctx, h, agent.PutBackLeaves, run)
}
