package service

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/requorum/requorum/remote/internal/durable"
)

// OperatedPods are static pods whose manifests an operator may write at any time, also while
// they are parked. The operator's is the newer, and the one that it waits to see running, so it wins.
type OperatedPods struct{ StaticPods }

// Fenced implements Platform.
func (o OperatedPods) Fenced(p Program) bool {
	return o.StaticPods.Fenced(p) && !durable.Exists(p.Service.Path)
}

// Active implements Platform.
func (o OperatedPods) Active(ctx context.Context, p Program) bool {
	return !o.Fenced(p) && (unitActive(ctx, o.Kubelet) || len(processesOf(p)) > 0)
}

// Fence implements Platform.
func (o OperatedPods) Fence(ctx context.Context, programs []Program) error {
	return afterSuperseding(ctx, programs, o.StaticPods.Fence)
}

// Lift implements Platform.
func (o OperatedPods) Lift(ctx context.Context, programs []Program) error {
	return afterSuperseding(ctx, programs, o.StaticPods.Lift)
}

// Start implements Platform.
func (o OperatedPods) Start(ctx context.Context, programs []Program) error {
	return afterSuperseding(ctx, programs, o.StaticPods.Start)
}

func afterSuperseding(ctx context.Context, programs []Program, act func(context.Context, []Program) error) error {
	for _, manifest := range manifestsOf(programs) {
		if err := supersede(manifest); err != nil {
			return err
		}
	}
	return act(ctx, programs)
}

// supersede keeps a parked manifest under another hidden name, once a new one has taken its place.
func supersede(manifest string) error {
	if !durable.Exists(manifest) || !durable.Exists(parkedPath(manifest)) {
		return nil
	}
	for n := 1; ; n++ {
		kept := filepath.Join(filepath.Dir(manifest), fmt.Sprintf(".requorum-superseded-%d-%s", n, filepath.Base(manifest)))
		if !durable.Exists(kept) {
			return durable.Rename(parkedPath(manifest), kept)
		}
	}
}
