package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/requorum/requorum/recovery/internal/endpoints"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/quorum"
	"github.com/requorum/requorum/recovery/internal/rollout/restart"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/recovery/internal/wait"
	"github.com/requorum/requorum/snapshot"
)

const (
	// guardPatience lets an election end. A member that stays down for longer is for a person to look at.
	guardPatience = 10 * time.Second
	// lingerPatience is for an API server that a killed run left down, and that may be broken for other reasons.
	lingerPatience = 30 * time.Second
)

type roller struct {
	*Plan
	session *survey.Session
	run     string
	waiter  wait.Waiter
	turn    *gate.Turn
}

// Apply carries the plan out on hosts whose locks the session holds, and sets each one's Status.
// It stops at the first that does not come up, which it rolls back.
func (p *Plan) Apply(ctx context.Context, session *survey.Session, run string, waiter wait.Waiter) error {
	r := &roller{Plan: p, session: session, run: run, waiter: waiter}
	if p.Rescue {
		return r.rescue(ctx)
	}
	var err error
	if r.turn, err = TakeGate(ctx, session, gate.Holder{Run: run, Member: "a rollout"}, waiter); err != nil {
		return err
	}
	defer func() { LeaveGate(ctx, session, r.turn, run) }()
	for first := true; len(p.Pending()) > 0; first = false {
		health, err := r.guard(ctx)
		if err != nil && first && ctx.Err() == nil {
			return fault.Refusal("%w", err)
		}
		if err == nil {
			err = r.roll(ctx, p.Pending()[0], health)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *roller) step(id, text string, do func(wait.Waiter) error) error {
	waiter := r.waiter
	waiter.Step = id
	_, err := waiter.Observe.Step(id, text, func() error { return do(waiter) })
	return err
}

// guard chooses the next host, and checks that the cluster is as it was planned for and can spare it.
func (r *roller) guard(ctx context.Context) (health quorum.Health, err error) {
	err = r.step("guard", "check that the cluster can spare a member", func(waiter wait.Waiter) error {
		waiter.Patience = min(waiter.Patience, guardPatience)
		return waiter.Await(ctx, wait.Condition{For: "a member to be spare", Slow: true, Until: func(ctx context.Context) error {
			anchor, membership, err := r.session.Serving(ctx, nil)
			if err != nil {
				return err
			}
			if !sameMembers(membership, r.membership) {
				return wait.Final(errors.New("the membership has changed since the plan was made; run the command again for a new one"))
			}
			status, err := anchor.Status(ctx)
			if err != nil {
				return err
			}
			if health, err = quorum.Read(ctx, anchor, r.session.EtcdOf); err != nil {
				return err
			}
			r.order(health, func(h *Host) bool { return voterOf(health, h.Member).ID == status.Leader })
			if err := r.mayRestart(health, r.Pending()[0]); err != nil {
				return err
			}
			return r.stillAsPlanned(ctx, r.Pending()[0])
		}})
	})
	return health, err
}

func sameMembers(a, b []snapshot.Member) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(x snapshot.Member) bool {
		return !slices.ContainsFunc(b, func(y snapshot.Member) bool { return x.ID == y.ID && slices.Equal(x.PeerURLs, y.PeerURLs) })
	})
}

func (r *roller) stillAsPlanned(ctx context.Context, h *Host) error {
	now, err := r.session.Host(h.Member).PreviewEdit(ctx, h.Edit)
	if err != nil {
		return fmt.Errorf("%s: %w", h.Name, err)
	}
	if !maps.Equal(now.Settings, h.Preview.Settings) || now.Obstacle != "" {
		return wait.Final(fmt.Errorf("the configuration of %s has changed since the plan was made; run the command again for a new one", h.Name))
	}
	other, _, err := r.session.Serving(ctx, h.Member)
	if err != nil {
		return err
	}
	r.turn = r.turn.Through(other)
	if err = r.turn.Check(ctx); errors.Is(err, gate.ErrLost) {
		return wait.Final(err)
	}
	return err
}

func (r *roller) roll(ctx context.Context, h *Host, health quorum.Health) error {
	return r.step("restart:"+h.Name, "rewrite the configuration of "+h.Name+", and restart it", func(waiter wait.Waiter) error {
		program, err := r.program(h, voterOf(health, h.Member).ID, waiter)
		if err != nil {
			return err
		}
		// Going on before these are back would take every API server down in turn.
		var doubtful []endpoints.Server
		for _, server := range r.dependents(health, h) {
			if server.Host == h.Member {
				program.Edit.Dependents = append(program.Edit.Dependents, server.Config.Service.Path)
			}
			if h.Preview.Unsettled == "" && r.ready(ctx, server, wait.TryPatience) {
				program.Serves = append(program.Serves, r.readyAgain(server))
			} else if h.Preview.Unsettled != "" {
				doubtful = append(doubtful, server)
			}
		}
		// A setting that shuts the API servers out shows only once the last member has it.
		for _, server := range r.servers {
			if len(r.Pending()) == 1 && server.Kind != endpoints.Stacked && server.Running && r.ready(ctx, server, wait.TryPatience) {
				program.Serves = append(program.Serves, r.readyAgain(server))
			}
		}
		err = h.conclude(program.Apply(ctx, r.run))
		for _, server := range doubtful {
			if !r.ready(ctx, server, lingerPatience) && err == nil {
				err = fmt.Errorf("%s serves, but the API server on %s is not ready; mend that, or roll out the old settings", h.Name, server.Host.Name)
			}
		}
		return err
	})
}

func (r *roller) ready(ctx context.Context, server endpoints.Server, patience time.Duration) bool {
	return wait.Waiter{Patience: patience}.Await(ctx, wait.Condition{Until: endpoints.Ready(r.session, server)}) == nil
}

func (r *roller) readyAgain(server endpoints.Server) func(context.Context) error {
	ready := endpoints.Ready(r.session, server)
	return func(ctx context.Context) error {
		if err := ready(ctx); err != nil {
			return fmt.Errorf("it serves, but the API server on %s is not ready again: %w", server.Host.Name, err)
		}
		return nil
	}
}

func (r *roller) program(h *Host, id uint64, waiter wait.Waiter) (restart.Program, error) {
	client, err := r.session.Etcd(h.Member)
	return restart.Program{
		Name: "etcd on " + h.Name, Host: r.session.Host(h.Member), Edit: h.Edit, Waiter: waiter,
		Serves: []func(context.Context) error{func(ctx context.Context) error { return client.ReadAs(ctx, id) }},
	}, err
}

// rescue goes without the gate, which needs the quorum that it is to bring back.
func (r *roller) rescue(ctx context.Context) (err error) {
	for _, h := range r.Hosts {
		err = errors.Join(err, r.step("roll-back:"+h.Name, "put back the configuration of "+h.Name+", and restart it", func(waiter wait.Waiter) error {
			program, err := r.program(h, h.Disk().MemberID, waiter)
			if err != nil {
				return err
			}
			return h.conclude(program.RollBack(ctx))
		}))
	}
	LeaveGate(ctx, r.session, nil, r.run) // the killed run's turn
	return err
}
