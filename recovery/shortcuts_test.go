package recovery_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

// The shortcuts fail in silence, so only etcd's own log can show that they were taken.
func (b *bed) logged(name, text string) bool {
	log, err := os.ReadFile(b.Member(name).LogFile())
	b.must(err)
	return strings.Contains(string(log), text)
}

func TestAJoinerIsIntroduced(t *testing.T) {
	for _, minor := range []string{"3.5", "3.6", "3.7"} {
		t.Run(minor, func(t *testing.T) {
			b := newBed(t, minor, 2)
			b.disaster()
			b.run(plainRecover, recovery.OutcomeRecovered)
			b.checkServes("m1", "m2")
			if !b.logged("m1", "failed to send database snapshot") {
				t.Error("the leader did not know that m2 was empty before m2 had started")
			}
		})
	}
}

// The learner here is a port that answers no heartbeat, so only the shortcut can make the leader send a snapshot.
func TestTheSnapshotLeavesWhenTheLearnersPortOpens(t *testing.T) {
	for _, minor := range []string{"3.5", "3.6", "3.7"} {
		t.Run(minor, func(t *testing.T) {
			b := newBed(t, minor, 2)
			b.disaster()
			b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered)
			leader := snapshot.Member{PeerURLs: []string{b.Member("m1").PeerURL}}
			learner := snapshot.Member{PeerURLs: []string{b.Member("m2").PeerURL}}
			host, err := b.Connect(t.Context(), remote.Destination{Address: "m2"}, nil)
			b.must(err)
			defer host.Close()
			var clusterID uint64
			b.with("m1", "a learner that needs a snapshot", func(ctx context.Context, client *clientv3.Client) error {
				_, _ = client.MemberAddAsLearner(ctx, learner.PeerURLs) // the list says whether it is there
				list, listErr := client.MemberList(ctx)
				status, err := client.Status(ctx, b.Member("m1").ClientURL)
				if err := errors.Join(listErr, err); err != nil {
					return err
				}
				for _, m := range list.Members {
					if m.IsLearner {
						clusterID, leader.ID, learner.ID = status.Header.ClusterId, status.Leader, m.ID
						err = host.TriggerSnapshotToLearner(ctx, clusterID, leader, status.RaftIndex, learner.ID)
					}
				}
				if !b.logged("m1", "failed to send database snapshot") {
					return errors.Join(errors.New("the leader has tried no snapshot"), err)
				}
				return nil
			})

			closed, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			if host.TriggerSnapshotAtStart(closed, clusterID, leader, learner) == nil {
				t.Error("the trigger did not wait for the port")
			}
			var arrived atomic.Bool
			port, err := net.Listen("tcp", strings.TrimPrefix(learner.PeerURLs[0], "http://"))
			b.must(err)
			server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				arrived.CompareAndSwap(false, r.URL.Path == "/raft/snapshot")
				http.NotFound(w, r)
			})}
			defer server.Close()
			go server.Serve(port) //nolint:errcheck // it ends at Close
			etcdtest.Eventually(t, "the snapshot", func(ctx context.Context) error {
				if err := host.TriggerSnapshotAtStart(ctx, clusterID, leader, learner); !arrived.Load() {
					return errors.Join(errors.New("none has arrived"), err)
				}
				return nil
			})
		})
	}
}

func TestTheSurvivorIsRoused(t *testing.T) {
	b := newBed(t, "3.6", 2)
	b.disaster()
	config, err := os.ReadFile(b.Member("m1").ConfigFile())
	b.must(err)
	// Left alone, it would now wait for five seconds at the least.
	b.must(os.WriteFile(b.Member("m1").ConfigFile(), append(config, "heartbeat-interval: 5000\nelection-timeout: 50000\n"...), 0o600))
	b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered)
	if !b.logged("m1", "received MsgTimeoutNow") {
		t.Error("m1 was not told to stand for election")
	}
}

func TestNoShortcutIsTakenOnRequestOrOnAServingCluster(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.wipe("m3")
	b.run(plainRecover, recovery.OutcomeRecovered)
	b.disaster()
	b.run(recoverWith(recovery.RecoverOptions{NoRaftShortcuts: true}), recovery.OutcomeRecovered)
	b.checkServes("m1", "m2", "m3")
	for _, name := range b.names() {
		if b.logged(name, "received MsgTimeoutNow") || b.logged(name, "failed to send database snapshot") {
			t.Errorf("%s was sent a raft message in another member's name", name)
		}
	}
}

// A learner that has applied nothing but a snapshot counts its applied index as 0. Past 5,000 entries etcd then refuses
// the learner's every proposal, its publish entry too, until another entry arrives.
func TestALargeLearnerJoinsAnIdleClusterWithALongLog(t *testing.T) {
	b := newBed(t, "3.6", 3, "unsafe-no-fsync: true")
	for range 17 {
		b.with("m1", "many writes", func(ctx context.Context, client *clientv3.Client) error {
			var writers errgroup.Group
			for range 300 {
				writers.Go(func() error {
					_, err := client.Put(ctx, "/barrier", "")
					return err
				})
			}
			return writers.Wait()
		})
	}
	for range 27 {
		b.with("m1", "large writes", func(ctx context.Context, client *clientv3.Client) (err error) {
			for i := 0; i < 10 && err == nil; i++ {
				_, err = client.Put(ctx, "/barrier", strings.Repeat("x", 1<<20))
			}
			return err
		})
	}
	b.wipe("m3")
	b.run(plainRecover, recovery.OutcomeRecovered)
	b.checkServes("m1", "m2", "m3")
}
