package recovery

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/quorum"
	"github.com/requorum/requorum/snapshot"
)

// known finds a surveyed host by its member's name, its address, or its member's ID or peer URL.
func (r *memberRequest) known(word string) *facts.Member {
	c := r.session.Cluster
	if m := c.Named(word); m != nil || word == "" {
		return m
	}
	for _, entry := range r.change.Anchor.Disk().Members {
		if strconv.FormatUint(entry.ID, 16) == word {
			return c.For(entry)
		}
	}
	matches := facts.Where(c.Members, func(m *facts.Member) bool {
		return m.Destination.Address == word || slices.ContainsFunc(m.PeerURLs, func(url string) bool { return url == word || facts.Hostname(url) == word })
	})
	if len(matches) == 1 {
		return matches[0]
	}
	return nil
}

func (r *memberRequest) findLeaver(ctx context.Context, word string, m *facts.Member) (_ *facts.Member, err error) {
	joiner := r.change.Joiner
	switch {
	case word == "" || m == nil && r.removedAlready(word):
		return nil, nil
	case m != nil && joiner != nil && (m == joiner || joiner.HasPeerURL(m.PeerURLs)):
		return joiner, nil
	case m == nil:
		if m, err = r.session.Visit(ctx, word, true); err != nil || !r.wasMember(m) {
			return nil, r.noMember(word)
		}
	}
	return m, r.lock(ctx, m)
}

func (r *memberRequest) noMember(word string) error {
	var names []string
	for _, entry := range r.change.Anchor.Disk().Members {
		names = append(names, quorum.Label(entry))
	}
	return fault.Usage("%q names no member, or one that has been removed already; the members are %s", word, strings.Join(slices.Sorted(slices.Values(names)), ", "))
}

// wasMember also recognises a host that an interrupted command has removed already.
func (r *memberRequest) wasMember(m *facts.Member) bool {
	anchor := r.change.Anchor.Disk()
	return m.Disk().ClusterID == anchor.ClusterID || slices.ContainsFunc(anchor.Members, m.Is) ||
		slices.ContainsFunc(r.session.Cluster.Runs, func(run *journal.Run) bool { return run.Host(m.Name) != nil }) ||
		slices.ContainsFunc(r.session.Cluster.Changes, func(run *journal.Run) bool {
			return run.ClusterID == anchor.ClusterID && m.Host.Journals[run.ID] != nil
		})
}

// removedAlready reports whether an earlier attempt with this joiner removed that member, and its host is no more to be worked on.
func (r *memberRequest) removedAlready(name string) bool {
	joiner := r.change.Joiner
	return joiner != nil && r.known(name) == nil && slices.ContainsFunc(r.session.Cluster.Changes, func(run *journal.Run) bool {
		host := run.Host(name)
		return joiner.Host.Journals[run.ID] != nil && host != nil && host.Role == journal.Retired && host.Absent
	})
}

func (r *memberRequest) findJoiner(ctx context.Context, word string) (m *facts.Member, err error) {
	if word == "" {
		return nil, nil
	}
	if r.options.NoStart && r.options.PeerURL != "" {
		return r.announced(cmp.Or(r.options.Name, word)), nil
	}
	if m = r.known(word); m == nil {
		if m, err = r.session.Visit(ctx, word, true); err != nil {
			return nil, err
		}
	}
	if r.options.NoStart {
		if len(m.PeerURLs) == 0 {
			return nil, fault.Usage("the peer URL of %s is not known; give it with --peer-url", word)
		}
		return m, nil
	}
	if err := r.lock(ctx, m); err != nil {
		return nil, err
	}
	if err := assess(ctx, r.session, m, r.provisioning); err != nil {
		return nil, err
	}
	return m, r.checkOwnSettings(m)
}

// announced is a joiner of which only the name and the peer URL are known.
func (r *memberRequest) announced(name string) *facts.Member {
	m := r.session.Cluster.For(snapshot.Member{PeerURLs: r.provisioning.PeerURLs})
	if m == nil {
		m = &facts.Member{PeerURLs: r.provisioning.PeerURLs, Access: facts.Unreachable, AccessError: "it starts itself"}
		r.session.Cluster.Members = append(r.session.Cluster.Members, m)
	}
	m.Name = name
	return m
}

// checkOwnSettings refuses flags that the host's own configuration would silently overrule.
func (r *memberRequest) checkOwnSettings(m *facts.Member) error {
	asked := r.provisioning
	if m.Etcd() == nil || m.Needs != nil && m.Needs.Model != "" {
		return nil
	}
	if cmp.Or(asked.Name, m.Name) != m.Name || asked.PeerURLs != nil && !m.HasPeerURL(asked.PeerURLs) || asked.Address != "" && asked.Address != facts.Hostname(m.PeerURLs[0]) {
		return fault.Usage("that host is configured as %s at %s; drop --name, --address and --peer-url, or correct %s first", m.Name, m.PeerURLs[0], m.Etcd().Service.Path)
	}
	return nil
}

func (r *memberRequest) lock(ctx context.Context, m *facts.Member) error {
	if m.Access != facts.Reached || r.options.DryRun {
		return nil
	}
	return r.session.Lock(ctx, m, operator())
}
