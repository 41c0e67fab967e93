package steps

import (
	"context"

	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/remote"
)

// ControlPlane lifts the fence of a host's API server, controller-manager and scheduler.
var ControlPlane = engine.Register(engine.Step{
	Action: journal.ControlPlane,
	Text:   "start the control plane on %s",
	Do:     startControlPlane,
	// Members that serve need not wait for a step that has failed, and the next run may not know of their fences.
	Unreached: func(ctx context.Context, e *engine.Env, step journal.Step) {
		restarted := e.Run.Host(step.Member).Role == journal.Restarted && e.Run.Did(journal.Restart, "")
		if restarted || e.Run.Did(journal.Promote, step.Member) {
			_ = startControlPlane(ctx, e, step) // the step stays pending
		}
	},
})

// AddControlPlane starts a host's control plane, if the run fences that.
func AddControlPlane(p *engine.Plan, host journal.Host) {
	if host.ControlPlane {
		p.AddFor(ControlPlane, host.Name)
	}
}

func startControlPlane(ctx context.Context, e *engine.Env, step journal.Step) error {
	return e.OnEach(ctx, (*remote.Host).StartControlPlane, step.Member)
}
