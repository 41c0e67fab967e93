package recovery

import (
	"context"
	"fmt"
	"slices"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/plan"
	"github.com/requorum/requorum/recovery/internal/provision"
	"github.com/requorum/requorum/recovery/internal/quorum"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/recovery/internal/wait"
)

// memberRequest gathers what the planner must know about one change of the membership.
type memberRequest struct {
	session      *survey.Session
	options      MemberOptions
	provisioning provision.Options
	change       plan.Change
	warnings     []string
}

func (r *memberRequest) plan(ctx context.Context, leaver, joiner string) (_ *plan.Plan, err error) {
	c := &r.change
	c.SelfStarting, c.Dead, c.AcceptDataLoss = r.options.NoStart, r.options.Dead, r.options.AcceptDataLoss
	if c.Anchor, err = plan.Anchor(r.session.Cluster); err != nil {
		return nil, err
	}
	// The joiner may turn out to be the leaver's own host, under another login.
	formerly := r.known(leaver)
	if c.Joiner, err = r.findJoiner(ctx, joiner); err != nil {
		return nil, err
	}
	c.Dead = slices.DeleteFunc(slices.Clone(c.Dead), r.removedAlready)
	if leaver == joiner {
		c.Leaver = c.Joiner
	} else if c.Leaver, err = r.findLeaver(ctx, leaver, formerly); err != nil {
		return nil, err
	}
	if leaver == joiner && !r.wasMember(c.Leaver) {
		return nil, r.noMember(leaver)
	}
	// The host that was named with --host may be the very one that goes.
	if other := r.session.Cluster.Find(func(m *facts.Member) bool {
		return m != c.Leaver && m != c.Joiner && m.Etcd() != nil && m.Server.Quorate && m.Server.ClusterID == c.Anchor.Server.ClusterID
	}); other != nil {
		c.Anchor = other
	}
	if err := r.readHealth(ctx); err != nil {
		return nil, err
	}
	if err := r.session.Inspect(ctx); err != nil {
		return nil, err
	}
	if err := r.weighEndpoints(ctx); err != nil {
		return nil, err
	}
	p, err := plan.Member(r.session.Cluster, *c)
	if err == nil && p.Run != nil {
		p.Run.Warn(r.warnings...)
	}
	return p, err
}

// readHealth asks twice about a voter that is down, as one that another run has just promoted takes a moment to know it.
func (r *memberRequest) readHealth(ctx context.Context) error {
	anchor, err := r.session.Etcd(r.change.Anchor)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*wait.TryPatience)
	defer cancel()
	// Joins begin and end meanwhile, so one that is open before or after explains a learner.
	noteJoin := func() {
		if begun, _ := gate.Begun(ctx, anchor); begun != nil {
			r.change.Begun = append(r.change.Begun, begun.PeerURLs...)
		}
	}
	for range 2 {
		noteJoin()
		r.change.Health, err = quorum.Read(ctx, anchor, r.session.EtcdOf)
		if noteJoin(); err == nil && r.change.Health.Whole() == nil {
			break
		}
	}
	if clients.Denied(err) {
		return fault.Refusal("etcd's auth is on; give --user, or a --cert and --key whose common name has the root role")
	}
	if err != nil {
		return fmt.Errorf("read the membership from %s: %w", r.change.Anchor.Name, err)
	}
	return nil
}
