package apply

import (
	"context"
	"fmt"
	"slices"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/parallel"
	"github.com/requorum/requorum/remote"
)

func (a *applier) member(name string) *facts.Member { return a.session.Cluster.Of(*a.run.Host(name)) }

// host returns nil for a host that was not reached, or has no etcd for the run to work on.
func (a *applier) host(name string) *remote.Host {
	h := a.run.Host(name)
	if m := a.member(name); m != nil && (m.Etcd() != nil || h.Provided) && !h.SelfStarting {
		return a.session.Host(m)
	}
	return nil
}

func (a *applier) etcd(name string) (*clients.Etcd, error) {
	if a.run.Host(name).SelfStarting {
		return a.session.EtcdOf(a.selfStarted)
	}
	m := a.member(name)
	if m == nil {
		return nil, fmt.Errorf("%s was not found", name)
	}
	return a.session.Etcd(m)
}

// connected fails if the connection to any of these hosts has been lost since the survey.
func (a *applier) connected(names ...string) error {
	for _, name := range names {
		if host := a.host(name); host != nil && !host.Connected() {
			return fmt.Errorf("%s: %w", name, remote.ErrDisconnected)
		}
	}
	return nil
}

// onHosts does a short operation on several hosts at once. Ctrl-C waits for it.
func (a *applier) onHosts(ctx context.Context, names []string, do func(context.Context, *remote.Host, journal.Host) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hostPatience+a.Patience)
	defer cancel()
	return parallel.Each(names, func(name string) error {
		host := a.host(name)
		if host == nil {
			return fmt.Errorf("%s cannot be reached", name)
		}
		if err := do(ctx, host, *a.run.Host(name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// onEach is onHosts for the operations that need only the run's ID.
func (a *applier) onEach(ctx context.Context, op func(*remote.Host, context.Context, string) error, names ...string) error {
	return a.onHosts(ctx, names, func(ctx context.Context, host *remote.Host, _ journal.Host) error { return op(host, ctx, a.run.ID) })
}

// save writes the journal to every host. Once the cluster serves, the loss of a
// host without a vote does not stop the run: its own steps will fail and be given up.
func (a *applier) save(ctx context.Context) error {
	content, err := a.run.Encode()
	if err != nil {
		return err
	}
	holders := a.run.Names(func(h journal.Host) bool {
		return !h.Absent && a.host(h.Name) != nil && (h.Touched() || !a.run.Remedy.OfMember())
	})
	return a.onHosts(ctx, holders, func(ctx context.Context, host *remote.Host, h journal.Host) error {
		err := host.WriteJournal(ctx, a.run.ID, content)
		dispensable := (h.Missing() || a.run.Serving() && !a.votes(h)) && a.run.State != journal.Undoing && a.run.State != journal.Undone
		if err != nil && !dispensable {
			return fmt.Errorf("write the journal: %w", err)
		}
		return nil
	})
}

// votes reports whether the host is, by now, a voter of the run's cluster.
func (a *applier) votes(h journal.Host) bool {
	return h.Member() && (h.Role != journal.Joiner || a.run.Did(journal.Promote, h.Name))
}

// anchor names the voter that the run talks to the cluster through.
func (a *applier) anchor() string {
	voters := a.run.Names(a.votes)
	if a.run.Remedy.OfMember() {
		// Only the sole member that is being replaced has no others to stand on.
		untouched := a.run.Names(func(h journal.Host) bool { return h.Role == journal.Untouched })
		voters = slices.Concat(untouched, voters, a.run.Names(func(h journal.Host) bool { return a.run.Awaits(journal.Remove, h.Name) }))
	}
	for _, name := range voters {
		if a.host(name) != nil {
			return name
		}
	}
	return append(voters, a.run.Hosts[0].Name)[0]
}
