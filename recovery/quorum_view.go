package recovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/plan"
	"github.com/requorum/requorum/recovery/internal/quorum"
	"github.com/requorum/requorum/recovery/internal/survey"
)

// quorumView is a read-only way to a cluster's servers: straight to the endpoints, or through a survey of its hosts.
type quorumView struct {
	target Target
	// One of these two is set.
	direct  *direct
	session *survey.Session
}

func (t Target) quorumView(ctx context.Context) (view quorumView, err error) {
	view.target = t
	if t.isDirect() {
		view.direct, err = t.direct()
	} else {
		view.session, err = t.open(ctx, access{})
	}
	return view, err
}

func (v quorumView) close() {
	if v.session != nil {
		v.session.Close()
	} else {
		v.direct.close()
	}
}

// read returns a member that serves, and every voter's health. Its error is quorum.ErrLost if the cluster is known not to serve.
func (v quorumView) read(ctx context.Context) (anchor *clients.Etcd, health quorum.Health, err error) {
	ctx, cancel := context.WithTimeout(ctx, v.target.patience())
	defer cancel()
	clientOf := v.direct.of
	if v.session != nil {
		clientOf = v.session.EtcdOf
		anchor, err = v.surveyedAnchor(ctx)
	} else {
		anchor, err = v.directAnchor(ctx)
	}
	if err == nil {
		health, err = quorum.Read(ctx, anchor, clientOf)
	}
	if clients.Denied(err) {
		err = fmt.Errorf("%w; etcd's auth is on, so give --user, or a --cert that names a user", err)
	}
	// Reads that were interrupted say nothing of the voters.
	return anchor, health, errors.Join(err, ctx.Err())
}

func (v quorumView) directAnchor(ctx context.Context) (*clients.Etcd, error) {
	var candidates []*clients.Etcd
	for _, url := range v.target.Endpoints {
		etcd, err := v.direct.at(url)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, etcd)
	}
	return quorum.Anchor(ctx, candidates)
}

func (v quorumView) surveyedAnchor(ctx context.Context) (*clients.Etcd, error) {
	d := plan.Diagnose(v.session.Cluster, "")
	switch d.Verdict {
	case QuorumLost, Split:
		return nil, fmt.Errorf("%w to rely on. %s", quorum.ErrLost, d.Summary)
	case Unknown:
		return nil, errors.New(d.Summary)
	}
	var candidates []*clients.Etcd
	for _, m := range facts.Where(d.Members, func(m *facts.Member) bool { return d.State(m) == plan.StateHealthy }) {
		if etcd, err := v.session.Etcd(m); err == nil {
			candidates = append(candidates, etcd)
		}
	}
	return quorum.Anchor(ctx, candidates)
}
