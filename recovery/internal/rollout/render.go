// Package rollout works out what each member's configuration should say, and applies that one host at a time.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/parallel"
	"github.com/requorum/requorum/recovery/internal/rollout/restart"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

// Status is how far a rollout has got on one host.
type Status string

// The statuses.
const (
	Unchanged  Status = "unchanged"
	Pending    Status = "pending"
	Done       Status = "done"
	RolledBack Status = "rolled-back"
	Failed     Status = "failed"
)

// Host is one member's configuration, and what a revision would do to it.
type Host struct {
	*facts.Member
	Edit    remote.Edit
	Preview remote.EditPreview
	// Problem says why it cannot be read or revised.
	Problem string
	Status  Status
}

// Read previews a revision on these members. With the zero revision it only reads them.
func Read(ctx context.Context, session *survey.Session, members []*facts.Member, revision manifests.Revision) ([]*Host, error) {
	return parallel.Map(members, func(m *facts.Member) (*Host, error) {
		h := &Host{Member: m, Edit: remote.Edit{Revision: revision}, Status: Unchanged}
		if m.Etcd() == nil {
			h.Problem = cmp.Or(m.AccessError, m.Host.ConfigError, "it has no etcd manifest or unit")
			return h, nil
		}
		var err error
		if h.Preview, err = session.Host(m).PreviewEdit(ctx, h.Edit); err != nil {
			h.Preview.Obstacle = err.Error()
		}
		if h.Problem = h.Preview.Obstacle; len(h.Preview.Files) > 0 || h.Preview.Outdated || h.Preview.Unsettled != "" {
			h.Status = Pending
		}
		return h, ctx.Err()
	})
}

// Select returns, by name, the hosts with these names or, given none, all that pass for members.
// With a membership, that is all its hosts. Without, it is all that run etcd or should.
func Select(c *facts.Cluster, membership []snapshot.Member, names []string) ([]*facts.Member, error) {
	if err := c.RequireAHost(); err != nil {
		return nil, err
	}
	all := facts.Where(c.Members, func(m *facts.Member) bool {
		return membership == nil && len(m.PeerURLs) > 0 || slices.ContainsFunc(membership, m.Is)
	})
	slices.SortFunc(all, func(a, b *facts.Member) int { return cmp.Compare(a.Name, b.Name) })
	for _, name := range names {
		if !slices.Contains(facts.Names(all), name) {
			return nil, fault.Usage("there is no member %q; the members are %s, and a host goes after --host", name, strings.Join(facts.Names(all), ", "))
		}
	}
	for _, entry := range membership {
		if len(names) == 0 && c.For(entry) == nil {
			return nil, fmt.Errorf("the member at %v has joined since its peers were read; run the command again", entry.PeerURLs)
		}
	}
	return facts.Where(all, func(m *facts.Member) bool { return len(names) == 0 || slices.Contains(names, m.Name) }), nil
}

// Render previews, on the members with these names, the revision completed with this membership.
func Render(ctx context.Context, session *survey.Session, membership []snapshot.Member, names []string, revision manifests.Revision) ([]*Host, error) {
	members, err := Select(session.Cluster, membership, names)
	if err != nil {
		return nil, err
	}
	for _, m := range membership {
		if m.Name == "" {
			return nil, fault.Refusal("the member %x at %v has never started, so the member list lacks its name; finish adding it, or remove it", m.ID, m.PeerURLs)
		}
		revision.Cluster = append(revision.Cluster, manifests.Peer{Name: m.Name, URLs: m.PeerURLs})
	}
	slices.SortFunc(revision.Cluster, func(a, b manifests.Peer) int { return cmp.Compare(a.Name, b.Name) })
	return Read(ctx, session, members, revision)
}

// StatusAfter is the status of a program whose restart ended with err.
func StatusAfter(err error) Status {
	switch {
	case err == nil:
		return Done
	case errors.Is(err, restart.ErrRolledBack):
		return RolledBack
	}
	return Failed
}

func (h *Host) conclude(err error) error {
	h.Status = StatusAfter(err)
	return err
}
