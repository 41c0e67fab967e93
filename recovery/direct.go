package recovery

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

// isDirect reports whether the target names servers and no hosts, as etcdctl's flags do.
// A command that needs nothing from the hosts then dials them from this machine.
func (t Target) isDirect() bool {
	return len(t.Endpoints) > 0 && len(t.Hosts) == 0 && t.Inventory == ""
}

// direct dials etcd servers from this machine, with the operator's own credentials.
type direct struct {
	credentials survey.Credentials
	mu          sync.Mutex
	byURL       map[string]*clients.Etcd
}

func (t Target) direct() (*direct, error) {
	credentials, err := t.credentials()
	return &direct{credentials: credentials, byURL: map[string]*clients.Etcd{}}, err
}

// at returns the client of a URL, or of a host:port as etcdctl takes it.
func (d *direct) at(url string) (*clients.Etcd, error) {
	if !strings.Contains(url, "://") && (d.credentials.Roots != nil || d.credentials.Client.Cert != nil) {
		url = "https://" + url
	} else if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byURL[url] == nil {
		dial := func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
		client, err := clients.NewEtcd(remote.Endpoint{URL: url, Client: d.credentials.Client, Roots: d.credentials.Roots}, dial, d.credentials.Login)
		if err != nil {
			return nil, fault.Usage("--endpoints %s: %w", url, err)
		}
		d.byURL[url] = client
	}
	return d.byURL[url], nil
}

// of returns the client of an entry in the membership.
func (d *direct) of(member snapshot.Member) (*clients.Etcd, error) {
	if len(member.ClientURLs) == 0 {
		return nil, fmt.Errorf("the member at %v has no client URL yet", member.PeerURLs)
	}
	return d.at(survey.OutwardURL(member.ClientURLs))
}

func (d *direct) close() {
	for _, client := range d.byURL {
		client.Close()
	}
}
