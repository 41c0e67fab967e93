package steps

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/rollout"
	"github.com/requorum/requorum/recovery/internal/task"
)

// Defragment drops the cluster's old revisions, and has one member give their room back.
var Defragment = engine.Register(engine.Step{
	Action:       "defragment",
	Text:         "drop the old revisions, and defragment %s",
	Do:           defragment,
	Irreversible: engine.OnceDone,
})

// RaiseQuota rewrites one member's configuration. A member that does not come up with it is rolled back.
var RaiseQuota = engine.Register(engine.Step{
	Action:       "raise-quota",
	Text:         "raise the quota of %s",
	Do:           raiseQuota,
	Irreversible: engine.OnceDone,
})

// ClearNoSpace clears the NOSPACE alarm, if no member would raise it again at once.
var ClearNoSpace = engine.Register(engine.Step{
	Action:       "clear-nospace",
	Text:         "check that each database has room, and clear the NOSPACE alarm",
	Do:           clearNoSpace,
	Irreversible: engine.OnceDone,
})

func defragment(ctx context.Context, e *engine.Env, step journal.Step) error {
	// etcd reports no progress, so the wait is as long as a slow disk would need.
	const slowBytesPerSecond = 5 << 20
	etcd, err := e.Etcd(step.Member)
	if err != nil {
		return err
	}
	if err := e.AwaitQuorum(ctx, e.Run.Names(e.Run.Votes)...); err != nil {
		return err
	}
	waiter := e.Waiter()
	waiter.Timeout += time.Duration(e.Member(step.Member).Disk().DBBytes/slowBytesPerSecond) * time.Second
	return waiter.Await(ctx, task.Condition{
		For: step.Member + " to compact and defragment", Slow: true, Until: etcd.Shrink,
		Lost: func() error { return e.Connected(step.Member) },
	})
}

func raiseQuota(ctx context.Context, e *engine.Env, step journal.Step) error {
	if err := e.AwaitQuorum(ctx, e.Run.Names(e.Run.Votes)...); err != nil {
		return err
	}
	setting := map[string]string{"quota-backend-bytes": strconv.FormatInt(e.Run.Quota, 10)}
	return rollout.ChangeMember(ctx, e, step.Member, manifests.ConfigChange{Cluster: peers(e), Set: setting})
}

func clearNoSpace(ctx context.Context, e *engine.Env, _ journal.Step) error {
	hasRoom := func(name string) engine.EtcdCheck {
		return func(ctx context.Context, etcd *clients.Etcd) error {
			status, err := etcd.Status(ctx)
			if quota := max(e.Run.Quota, e.Member(name).Etcd().QuotaBytes); err == nil && status.DbSize > quota/10*9 {
				return task.Final(fmt.Errorf("its database still takes %s, of a quota of %s",
					humanize.IBytes(uint64(status.DbSize)), humanize.IBytes(uint64(quota))))
			}
			return err
		}
	}
	var failures error
	for _, name := range e.Reached(e.Run.Votes) {
		if e.Member(name).Etcd().QuotaBytes > 0 {
			failures = errors.Join(failures, e.AwaitEtcd(ctx, name, name+" to give its size", hasRoom(name)))
		}
	}
	if failures != nil {
		return failures
	}
	return e.AwaitCluster(ctx, "etcd to clear its alarm", func(ctx context.Context, etcd *clients.Etcd) error {
		return etcd.Disarm(ctx, pb.AlarmType_NOSPACE)
	})
}
