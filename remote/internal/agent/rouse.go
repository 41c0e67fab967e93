package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/requorum/requorum/remote/internal/service"
	"github.com/requorum/requorum/remote/internal/wire"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const rousePatience = 10 * time.Minute

// rouse sends the restored member what a leader sends to its successor, which is to stand for election at once.
// The cluster's ID is in the request, so no other server would take it.
func (a *Agent) rouse(ctx context.Context, run string, _ wire.Progress) (none wire.None, _ error) {
	rec, err := a.load(run)
	if err != nil || rec.Restored == nil {
		return none, cmp.Or(err, errors.New("this run has restored nothing on this host"))
	}
	etcd, id := rec.Config.Etcd, rec.Restored.MemberID
	message, err := proto.Marshal(&raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id})
	if err != nil {
		return none, err
	}
	config := &tls.Config{InsecureSkipVerify: true} // nothing secret is sent, and no answer is believed
	if pair, err := tls.LoadX509KeyPair(cmp.Or(etcd.Peer.DialCert, etcd.Peer.Cert), cmp.Or(etcd.Peer.DialKey, etcd.Peer.Key)); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	// The port opens before the data is loaded, and the request then waits.
	var conn net.Conn
	service.Await(ctx, rousePatience, func() bool {
		conn, err = dial(ctx, addressOf(etcd.PeerURLs[0]))
		return err == nil
	})
	if err != nil {
		return none, err
	}
	defer conn.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, etcd.PeerURLs[0]+"/raft", bytes.NewReader(message))
	if err != nil {
		return none, err
	}
	request.Header.Set("X-Etcd-Cluster-ID", strconv.FormatUint(rec.Restored.ClusterID, 16))
	request.Header.Set("X-Server-Version", "3.4.0")
	request.Header.Set("X-Min-Cluster-Version", "3.0.0")
	transport := &http.Transport{TLSClientConfig: config, DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return none, err
	}
	if response.Body.Close(); response.StatusCode != http.StatusNoContent {
		return none, fmt.Errorf("etcd answered %s", response.Status)
	}
	return none, nil
}
