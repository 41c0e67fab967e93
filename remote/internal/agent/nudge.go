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

// Two raft messages spare etcd a wait each. Neither carries data, a vote or an acknowledgement,
// so raft stays safe whenever they arrive, and nothing is lost if they do not.

const (
	// listenPatience covers a kubelet's starting of the pod.
	listenPatience = time.Minute
	// probeSpread is how many entries a cluster may have logged around the one that added a learner.
	probeSpread = 32
)

// Nudge says to which member a message goes, with this host's peer certificate. The cluster's ID keeps any other server from taking it.
type Nudge struct {
	Selector            Selector
	PeerURL             string
	ClusterID, MemberID uint64
}

// Introduction is for a leader that has just added a learner.
type Introduction struct {
	Leader    Nudge
	LearnerID uint64
	// Index is the leader's commit index.
	Index uint64
}

// rouse sends what a leader sends to its successor: stand for election now.
func (a *Agent) rouse(ctx context.Context, to Nudge, _ wire.Progress) (wire.None, error) {
	return wire.None{}, a.nudge(ctx, to, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &to.MemberID, To: &to.MemberID})
}

// introduce answers the leader's first probe as the empty learner will: I have none of the log.
// The leader heeds only the answer that names its probe's index, which it does not tell.
func (a *Agent) introduce(ctx context.Context, in Introduction, _ wire.Progress) (wire.None, error) {
	var answers []*raftpb.Message
	for index := max(in.Index, probeSpread) - probeSpread + 1; index <= in.Index+1; index++ {
		answers = append(answers, &raftpb.Message{Type: raftpb.MsgAppResp.Enum(), Reject: new(true), From: &in.LearnerID, To: &in.Leader.MemberID, Index: &index})
	}
	return wire.None{}, a.nudge(ctx, in.Leader, answers...)
}

func (a *Agent) nudge(ctx context.Context, to Nudge, messages ...*raftpb.Message) error {
	config, err := a.configuration(to.Selector)
	if err != nil || config.Etcd == nil {
		return cmp.Or(err, errors.New("this host has no etcd"))
	}
	transport := &http.Transport{
		DialContext:     dialOnceOpen,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // nothing secret is sent, and no answer is believed
	}
	defer transport.CloseIdleConnections()
	peer := config.Etcd.Peer
	if pair, err := tls.LoadX509KeyPair(cmp.Or(peer.DialCert, peer.Cert), cmp.Or(peer.DialKey, peer.Key)); err == nil {
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	for _, message := range messages {
		if err := post(ctx, transport, to, message); err != nil {
			return err
		}
	}
	return nil
}

// dialOnceOpen waits for a server that is starting. That opens its port before it loads its data, and a request then waits.
func dialOnceOpen(ctx context.Context, _, address string) (conn net.Conn, err error) {
	service.Await(ctx, listenPatience, func() bool {
		conn, err = dial(ctx, address)
		return err == nil
	})
	return conn, err
}

func post(ctx context.Context, transport *http.Transport, to Nudge, message *raftpb.Message) error {
	body, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.PeerURL+"/raft", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("X-Etcd-Cluster-ID", strconv.FormatUint(to.ClusterID, 16))
	request.Header.Set("X-Server-Version", "3.4.0")
	request.Header.Set("X-Min-Cluster-Version", "3.0.0")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusNoContent {
		return fmt.Errorf("etcd answered %s", response.Status)
	}
	return nil
}
