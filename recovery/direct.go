package recovery

import (
	"context"
	"fmt"
	"net"
	"reflect"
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

// redialer serves a command that runs for months, while certificates are rotated and members come and go.
type redialer struct {
	target Target
	*direct
}

func (t Target) redialer() (*redialer, error) {
	t.Kubeconfig = ""
	d, err := t.direct()
	for _, url := range t.Endpoints {
		if err == nil {
			_, err = d.at(url)
		}
	}
	return &redialer{t, d}, err
}

// reload takes up new certificates. While their files are missing or do not match, the old ones stay.
func (r *redialer) reload() {
	fresh, err := r.target.credentials()
	fresh.Login = r.credentials.Login
	if err == nil && !reflect.DeepEqual(fresh, r.credentials) {
		r.hangUp()
		r.credentials = fresh
	}
}

// hangUp drops the connections. Left alone, one to a broken member would redial ten times a second, or stay half-open.
func (r *redialer) hangUp() {
	r.close()
	clear(r.byURL)
}
