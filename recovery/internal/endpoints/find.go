package endpoints

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/recovery/internal/wait"
	"github.com/requorum/requorum/snapshot"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// maxLeases stops a damaged key space from sending us everywhere.
const maxLeases = 64

type finder struct {
	session  *survey.Session
	etcd     *clients.Etcd
	members  []snapshot.Member
	own      map[*facts.Member][]netip.Addr
	warnings []string
}

// Find returns every API server that uses this etcd, by its host's name: on the surveyed hosts, and on those
// that the API servers' leases lead to. Each warning is about one that may exist and could not be read. It needs quorum.
func Find(ctx context.Context, session *survey.Session) (servers []Server, warnings []string, err error) {
	f := &finder{session: session, own: map[*facts.Member][]netip.Addr{}}
	if f.etcd, f.members, err = session.Serving(ctx, nil); err != nil {
		return nil, nil, err
	}
	for _, m := range session.Cluster.Members {
		if problem := cmp.Or(m.AccessError, m.Host.ConfigError); problem != "" && m.Named && !f.isMember(m) {
			f.warn(m.Name, problem)
		}
		f.learnAddresses(ctx, m)
	}
	if err := f.followLeases(ctx); err != nil {
		return nil, nil, err
	}
	for _, m := range session.Cluster.Reached() {
		for _, c := range apiServersOn(m) {
			if server, ours, err := f.read(ctx, m, c); err != nil {
				f.warn(m.Name, err.Error())
			} else if ours {
				servers = append(servers, server)
			}
		}
	}
	slices.SortStableFunc(servers, func(a, b Server) int { return cmp.Compare(a.Host.Name, b.Host.Name) })
	return servers, f.warnings, ctx.Err()
}

func (f *finder) isMember(m *facts.Member) bool { return slices.ContainsFunc(f.members, m.Is) }

func (f *finder) warn(host, problem string) {
	if warning := fmt.Sprintf("the API server on %s cannot be read: %s", host, problem); !slices.Contains(f.warnings, warning) {
		f.warnings = append(f.warnings, warning)
	}
}

func apiServersOn(m *facts.Member) []manifests.Component {
	return slices.DeleteFunc(slices.Clone(m.Host.Config.ControlPlane), func(c manifests.Component) bool { return c.Role != manifests.APIServer })
}

func (f *finder) learnAddresses(ctx context.Context, m *facts.Member) {
	if host := f.session.Host(m); host != nil {
		resolved, _ := host.Resolve(ctx, nil) // a host that has gone is reported where it matters
		f.own[m] = resolved.Own
	}
}

func (f *finder) followLeases(ctx context.Context) error {
	prefixes := []string{"/registry"}
	for _, m := range f.session.Cluster.Reached() {
		for _, c := range apiServersOn(m) {
			prefixes = append(prefixes, c.EtcdPrefix)
		}
	}
	for _, prefix := range slices.Compact(slices.Sorted(slices.Values(prefixes))) {
		leases, err := readLeases(ctx, f.etcd, prefix)
		if err != nil {
			return fmt.Errorf("read the API servers' leases: %w", err)
		}
		for _, l := range leases {
			if err := f.follow(ctx, l.address); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *finder) follow(ctx context.Context, address netip.Addr) (err error) {
	m := f.session.Cluster.Find(func(m *facts.Member) bool {
		return slices.Contains(f.own[m], address) || m.Destination.Address == address.String() ||
			slices.ContainsFunc(m.PeerURLs, func(url string) bool { return facts.Hostname(url) == address.String() })
	})
	if m == nil {
		if m, err = f.session.Visit(ctx, address.String(), false); err != nil {
			return err
		}
		f.learnAddresses(ctx, m)
	}
	if len(apiServersOn(m)) == 0 {
		f.warn(m.Name, cmp.Or(m.AccessError, m.Host.ConfigError, "its lease gives this address, but no static pod or unit there runs it"))
	}
	return nil
}

// lease is an API server's note in etcd that it is ready, which it renews every 10 seconds.
type lease struct {
	address  netip.Addr
	revision int64
}

func readLeases(ctx context.Context, etcd *clients.Etcd, prefix string) (leases []lease, _ error) {
	ctx, cancel := context.WithTimeout(ctx, wait.TryPatience)
	defer cancel()
	dir := path.Join("/", prefix, "masterleases")
	resp, err := etcd.KV().Range(ctx, &pb.RangeRequest{Key: []byte(dir + "/"), RangeEnd: []byte(dir + "0"), KeysOnly: true, Limit: maxLeases})
	if resp.GetMore() {
		return nil, fmt.Errorf("%s holds more than the limit of %d", dir, maxLeases)
	}
	for _, kv := range resp.GetKvs() {
		if address, err := netip.ParseAddr(strings.TrimPrefix(string(kv.Key), dir+"/")); err == nil {
			leases = append(leases, lease{address.Unmap(), kv.ModRevision})
		}
	}
	return leases, err
}
