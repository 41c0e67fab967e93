package provision

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/remote"
)

const fromBundle = "the bundle"

// isUnconfigured reports whether a reached host has no etcd, or only a package's
// untouched default: one with a loopback peer URL, in a cluster whose peers are not.
func isUnconfigured(c *facts.Cluster, m *facts.Member) bool {
	return m.Etcd() == nil || allLoopback(m.Etcd().PeerURLs) && c.Find(func(other *facts.Member) bool {
		return other != m && len(other.PeerURLs) > 0 && !allLoopback(other.PeerURLs)
	}) != nil
}

func allLoopback(urls []string) bool {
	return !slices.ContainsFunc(urls, func(url string) bool { return !facts.IsLoopback(url) })
}

// others lists the hosts that could serve as a model, the most trustworthy first.
func (j *job) others() []*facts.Member {
	c := j.session.Cluster
	others := facts.Where(c.Reached(), func(m *facts.Member) bool { return m != j.member && !j.unconfigured(m) })
	rank := func(m *facts.Member) int {
		sound := len(m.Host.Certificates.Problems) == 0
		return slices.Index([]bool{sound && m.Server.Quorate, sound && m.Disk().HasData, sound, true}, true)
	}
	slices.SortStableFunc(others, func(a, b *facts.Member) int { return rank(a) - rank(b) })
	return others
}

// unconfigured also serves hosts that all have a package's default, where only the bundle knows better.
func (j *job) unconfigured(m *facts.Member) bool {
	return isUnconfigured(j.session.Cluster, m) || allLoopback(m.Etcd().PeerURLs) && slices.ContainsFunc(j.Kits, func(k kit) bool {
		return k.Blueprint != nil && !allLoopback(k.Blueprint.Host.Etcd.PeerURLs)
	})
}

// keepsOwn fills in the defaults that the host's own configuration gives, and reports whether it can stay as it is.
func (j *job) keepsOwn() bool {
	c := &j.commission
	c.Name, c.Address, c.PeerURLs = j.Options.Name, strings.Trim(j.Address, "[]"), j.Options.PeerURLs
	if c.Address == "" && len(c.PeerURLs) > 0 {
		c.Address = facts.Hostname(c.PeerURLs[0])
	}
	if j.own.Blueprint == nil || j.member.Etcd() == nil || j.unconfigured(j.member) {
		return false
	}
	own := j.own.Blueprint.Host.Etcd
	atAddress := func(url string) bool { return sameHost(facts.Hostname(url), c.Address) }
	known := facts.ShareAddress(c.PeerURLs, j.member.Aliases) && j.Address == ""
	stays := c.Address == "" || known || slices.ContainsFunc(own.PeerURLs, atAddress) && (len(c.PeerURLs) == 0 || facts.ShareAddress(c.PeerURLs, own.PeerURLs))
	if stays {
		c.Address, c.PeerURLs = facts.Hostname(own.PeerURLs[0]), own.PeerURLs
	}
	c.Name = cmp.Or(c.Name, own.Name)
	if stays = stays && c.Name == own.Name; !stays && j.member.Host.Running {
		j.obstruct("it runs etcd as %s at %s; stop that first, if it is to get another name or address", own.Name, own.PeerURLs[0])
	}
	return stays && !j.own.Unfinished
}

func sameHost(a, b string) bool {
	ip := net.ParseIP(a)
	return strings.EqualFold(a, b) || ip != nil && ip.Equal(net.ParseIP(b))
}

// chooseSources prefers the member's own kit in the bundle, then a reached host, then any kit.
func (j *job) chooseSources(ctx context.Context) error {
	c, keeps := &j.commission, j.keepsOwn()
	if slices.ContainsFunc(j.others(), func(m *facts.Member) bool { return m.Etcd().OpenShift }) || j.Kits.openShift() {
		j.obstruct("on OpenShift only the etcd operator makes manifests and certificates; replace this host's Machine")
		return nil
	}
	peer, live, err := j.liveKit(ctx)
	if err != nil {
		return err
	}
	own := j.bundledKit()
	if own != nil && peer != nil && !sharesCA(own, peer) {
		own = nil // the cluster has changed its CA since
	}
	c.Trust = cmp.Or(own, live, j.Kits.anyModel())
	if c.Trust == nil && j.own.Blueprint != nil && !j.unconfigured(j.member) {
		c.Trust = &j.own
	}
	switch {
	case keeps:
	case own != nil && j.fits(own):
		c.Model, j.Model = own, fromBundle
		c.Name = own.Blueprint.Host.Etcd.Name
		if len(c.PeerURLs) == 0 {
			c.PeerURLs = own.Blueprint.Host.Etcd.PeerURLs
			c.Address = facts.Hostname(c.PeerURLs[0])
		}
	case c.Trust != nil && j.own.Blueprint != nil && !j.unconfigured(j.member) && (!j.own.Unfinished || c.Trust == &j.own):
		c.Model, j.Model = &j.own, j.member.Name
	case live != nil:
		c.Model, j.Model, j.model = live, peer.Name, peer
	case c.Trust != nil:
		c.Model, j.Model = c.Trust, fromBundle
	default:
		if j.member.Host.ConfigError != "" {
			j.obstruct("%s", j.member.Host.ConfigError)
		}
		j.obstruct("no host that was reached has an etcd configuration to copy; name one with --host, or restore a bundle with \"recover --from\"")
	}
	return nil
}

// liveKit returns the best reached host that has a whole configuration.
func (j *job) liveKit(ctx context.Context) (*facts.Member, *remote.Kit, error) {
	for _, m := range j.others() {
		if !j.session.Host(m).Connected() {
			continue
		}
		kit, err := j.session.Host(m).Kit(ctx, false)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", m.Name, err)
		}
		if kit.Blueprint != nil && !kit.Unfinished {
			return m, &kit, nil
		}
	}
	return nil, nil, nil
}

// bundledKit finds this member's kit by its name or, when that is open, by its address or its hostname.
func (j *job) bundledKit() *remote.Kit {
	name := j.commission.Name
	for _, matches := range []func(*remote.Kit) bool{
		func(k *remote.Kit) bool { return k.Blueprint.Host.Etcd.Name == name },
		func(k *remote.Kit) bool { return name == "" && j.fits(k) },
		func(k *remote.Kit) bool { return name == "" && k.Hostname == j.own.Hostname },
	} {
		for _, k := range j.Kits {
			if k.Blueprint != nil && matches(&k.Kit) {
				return k.forHost()
			}
		}
	}
	return nil
}

// fits reports whether a kit's peer address is the one that is wanted or, when that is open, is this host's.
func (j *job) fits(k *remote.Kit) bool {
	host := facts.Hostname(k.Blueprint.Host.Etcd.PeerURLs[0])
	switch {
	case j.commission.Address != "":
		return sameHost(host, j.commission.Address)
	case net.ParseIP(host) == nil:
		return k.Hostname == j.own.Hostname
	}
	return slices.ContainsFunc(j.own.Addresses, func(own string) bool { return sameHost(own, host) })
}

// sharesCA is also true where there is nothing to compare.
func sharesCA(k *remote.Kit, m *facts.Member) bool {
	theirs := m.Host.Certificates.PeerCAs
	return len(theirs) == 0 || slices.ContainsFunc(certificatesIn(k, k.Blueprint.Host.Etcd.Peer.CA), func(der []byte) bool {
		return slices.ContainsFunc(theirs, func(other []byte) bool { return bytes.Equal(der, other) })
	})
}
