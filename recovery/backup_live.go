package recovery

import (
	"context"
	"fmt"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/event"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/plan"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Live is the cluster's present data, as one member has it.
type Live struct {
	// Member is the name of the one that is read, or its URL if the target names no hosts.
	Member string
	// Doubts are sentences about why this may not be the cluster's real or latest data.
	Doubts []string

	target Target
	// client is nil when the member's disk is read.
	client *clients.Etcd
	// session and host are nil when the target names no hosts.
	session *survey.Session
	host    *facts.Member
	close   func()
}

// OpenLive chooses the member to read, unless member names it. It changes nothing. The caller closes the result.
func OpenLive(ctx context.Context, target Target, member string) (*Live, error) {
	if target.isDirect() {
		return openDirectly(ctx, target, member)
	}
	session, err := target.open(ctx, access{})
	if err != nil {
		return nil, err
	}
	live := &Live{target: target, session: session, close: session.Close}
	reading, err := plan.ChooseReading(session.Cluster, member)
	if err == nil && reading.Member.Server.Quorate {
		live.client, err = session.Etcd(reading.Member)
	}
	if err != nil {
		live.Close()
		return nil, err
	}
	live.Member, live.Doubts, live.host = reading.Member.Name, reading.Doubts, reading.Member
	return live, nil
}

// Close ends the connections.
func (l *Live) Close() { l.close() }

// List returns the live keys. Over SSH, no value leaves the hosts.
func (l *Live) List(ctx context.Context) (listing *snapshot.Listing, err error) {
	observe, unit := event.Observer(l.target.Observe), event.Keys
	if l.client == nil {
		unit = event.Bytes
	}
	_, err = observe.Step("list", "list the keys of "+l.Member, func() error {
		progress := observe.Counter(unit, "list")
		if l.session != nil {
			listing, err = l.session.Listing(ctx, l.host, progress)
			return err
		}
		token, err := l.client.Token(ctx)
		if err == nil {
			listing, err = remote.ListServer(ctx, remote.DigestRequest{Endpoint: l.client.Endpoint, Token: token}, progress)
		}
		return err
	})
	return listing, l.explain(err)
}

// Values reads those keys that existed at a revision. It needs a quorum.
func (l *Live) Values(ctx context.Context, keys []string, revision int64) (map[string][]byte, error) {
	if l.client == nil {
		return nil, fault.Usage("%s does not serve, so its values cannot be read; save a backup of it, and compare that", l.Member)
	}
	values := map[string][]byte{}
	for _, key := range keys {
		ctx, cancel := context.WithTimeout(ctx, l.target.patience())
		found, err := l.client.KV().Range(ctx, &pb.RangeRequest{Key: []byte(key), Revision: revision})
		if cancel(); err != nil {
			return nil, l.explain(err)
		}
		for _, kv := range found.Kvs {
			values[key] = kv.Value
		}
	}
	return values, nil
}

func (l *Live) explain(err error) error {
	if err != nil && lacksLogin(err) {
		return fault.Usage("%s: %w; etcd's auth is on, so give --user, or a --cert whose name has the root role", l.Member, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", l.Member, err)
	}
	return nil
}
