package rollout

import (
	"context"
	"time"

	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/recovery/internal/wait"
)

// deadTurn outlasts the turn of a run that was killed.
const deadTurn = 20 * time.Second

// TakeGate refuses rather than queues behind a live run, which may be waiting for this one's hosts.
func TakeGate(ctx context.Context, session *survey.Session, holder gate.Holder, waiter wait.Waiter) (turn *gate.Turn, err error) {
	waiter.Step, waiter.Patience = "gate", deadTurn
	_, err = waiter.Observe.Step(waiter.Step, "take the scaling gate", func() error {
		return waiter.Await(ctx, wait.Condition{For: "the scaling gate", Slow: true, Until: func(ctx context.Context) error {
			etcd, _, err := session.Serving(ctx, nil)
			if err == nil {
				turn, err = gate.Take(ctx, etcd, holder)
			}
			return err
		}})
	})
	if err != nil && ctx.Err() == nil {
		err = fault.Refusal("%w; run this command again when the gate is free", err)
	}
	return turn, err
}

// LeaveGate frees the gate if it can. Otherwise the turn expires.
func LeaveGate(ctx context.Context, session *survey.Session, turn *gate.Turn, run string) {
	if turn != nil {
		turn.Drop()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wait.TryPatience)
	defer cancel()
	if etcd, _, err := session.Serving(ctx, nil); err == nil {
		_ = gate.Clear(ctx, etcd, run)
	}
}
