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
	"net/url"
	"strconv"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// Two raft messages spare etcd a wait each. Neither carries data, a vote or an acknowledgement,
// so raft stays safe whenever they arrive, and nothing is lost if they do not.
var (
	TriggerElection          = action("trigger-election", (*Agent).triggerElection)
	TriggerSnapshotToLearner = action("trigger-snapshot", (*Agent).triggerSnapshot)
	TriggerSnapshotAtStart   = action("trigger-snapshot-at-start", (*Agent).triggerSnapshotAtStart)
)

const (
	// listenTimeout covers a kubelet's starting of the pod.
	listenTimeout = time.Minute
	// probeSpread is how many entries a cluster may have logged around the one that added a learner.
	probeSpread = 32
	// portInterval is a small part of the 30 ms or so between etcd's opening its peer port and its hearing of a leader.
	portInterval = 3 * time.Millisecond
)

// RaftTarget is the member that a message goes to. The cluster's ID keeps any other server from taking it.
type RaftTarget struct {
	Selector            Selector
	PeerURL             string
	ClusterID, MemberID uint64
}

// NewLearner is a learner that a leader has just added.
type NewLearner struct {
	Leader    RaftTarget
	LearnerID uint64
	// Index is the leader's commit index.
	Index uint64
}

// StartingLearner is this host's member, which is about to start.
type StartingLearner struct{ Leader, Learner RaftTarget }

// triggerElection sends what a leader sends to its successor: stand for election now.
func (a *Agent) triggerElection(ctx context.Context, to RaftTarget) error {
	message := &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &to.MemberID, To: &to.MemberID}
	return a.sendRaft(ctx, to, message)
}

// triggerSnapshot rejects the leader's first probe, as the learner with its empty log will.
// The leader heeds only the answer that names its probe's index, which it does not tell.
func (a *Agent) triggerSnapshot(ctx context.Context, in NewLearner) error {
	var answers []*raftpb.Message
	for index := max(in.Index, probeSpread) - probeSpread + 1; index <= in.Index+1; index++ {
		answers = append(answers, rejection(in.LearnerID, in.Leader.MemberID, index))
	}
	return a.sendRaft(ctx, in.Leader, answers...)
}

// triggerSnapshotAtStart rejects a probe at index 0, which is where triggerSnapshot has left the leader. The leader's
// snapshot then waits at the learner's port, and so is older than anything that the learner proposes.
func (a *Agent) triggerSnapshotAtStart(ctx context.Context, in StartingLearner) error {
	transport, err := a.peerTransport(in.Leader.Selector)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	learner, err := url.Parse(in.Learner.PeerURL)
	if err != nil {
		return err
	}
	// A TLS handshake would take too long later.
	if err := connect(ctx, transport, in.Leader); err != nil {
		return err
	}
	probe, err := a.dialOnceOpen(ctx, "tcp", learner.Host)
	if err != nil {
		return err
	}
	defer probe.Close()
	return post(ctx, transport, in.Leader, rejection(in.Learner.MemberID, in.Leader.MemberID, 0))
}

func rejection(from, to, index uint64) *raftpb.Message {
	return &raftpb.Message{Type: raftpb.MsgAppResp.Enum(), Reject: new(true), From: &from, To: &to, Index: &index}
}

func (a *Agent) sendRaft(ctx context.Context, to RaftTarget, messages ...*raftpb.Message) error {
	transport, err := a.peerTransport(to.Selector)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	for _, message := range messages {
		if err := post(ctx, transport, to, message); err != nil {
			return err
		}
	}
	return nil
}

// peerTransport shows this host's peer certificate.
func (a *Agent) peerTransport(selector Selector) (*http.Transport, error) {
	config, err := a.configuration(selector)
	if err != nil || config.Etcd == nil {
		return nil, cmp.Or(err, errors.New("this host has no etcd"))
	}
	transport := &http.Transport{
		DialContext:     a.dialOnceOpen,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // nothing secret is sent, and no answer is believed
	}
	peer := config.Etcd.Peer
	if pair, err := tls.LoadX509KeyPair(cmp.Or(peer.DialCert, peer.Cert), cmp.Or(peer.DialKey, peer.Key)); err == nil {
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	return transport, nil
}

// dialOnceOpen waits for a starting etcd to open its port. A request then waits while etcd loads its data.
func (a *Agent) dialOnceOpen(ctx context.Context, _, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, listenTimeout)
	defer cancel()
	for {
		began := time.Now()
		conn, err := a.dial(ctx, address)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		// A dial into a container asks its runtime, which is costly.
		time.Sleep(min(portInterval+4*time.Since(began), 100*time.Millisecond))
	}
}

// connect leaves an idle connection in the transport.
func connect(ctx context.Context, transport *http.Transport, to RaftTarget) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, to.PeerURL+"/raft/probing", nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func post(ctx context.Context, transport *http.Transport, to RaftTarget, message *raftpb.Message) error {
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
