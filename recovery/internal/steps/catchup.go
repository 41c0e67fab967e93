package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/task"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

const (
	// stallGrace is how long a learner may take to serve once the cluster knows its name.
	stallGrace = 300 * time.Millisecond
	// Past either of these, loading the data again would take longer than etcd's own retry.
	restartWindow    = 3 * time.Second
	restartSizeLimit = 256 << 20
)

// catchUp follows one learner until it serves what the cluster had.
type catchUp struct {
	*engine.Env
	name                  string
	contact, learner      *clients.Etcd
	target, applied, size int64
	// published is when the cluster was first seen to know the learner's name.
	published time.Time
	began     time.Time
	lastEntry time.Time
	restarted bool
	kills     podKills
}

// awaitCaughtUp waits for more than etcd does. etcd would promote the learner
// seconds sooner, and every write would then stall on a voter that is still loading its data.
func awaitCaughtUp(ctx context.Context, e *engine.Env, name string) error {
	c := &catchUp{Env: e, name: name, began: time.Now()}
	err := e.AwaitCluster(ctx, "the cluster's revision", func(ctx context.Context, etcd *clients.Etcd) error {
		status, err := etcd.Status(ctx)
		if err == nil {
			c.contact, c.size = etcd, status.DbSize
			c.target, err = etcd.Read(ctx)
		}
		return err
	})
	var clientErr error
	c.learner, clientErr = e.Etcd(name)
	if err = cmp.Or(err, clientErr); err != nil {
		return err
	}
	if host := e.Host(name); host != nil {
		catching, cancel := context.WithCancel(ctx)
		defer cancel()
		go host.FlushIncomingSnapshot(catching, e.Member(name).Host.Dirs)
		go func() { _ = host.HoldOffProbes(catching, e.Run.ID) }() // watchPod sees any kills
	}
	err = e.Await(ctx, task.Condition{For: name + " to catch up", Until: c.serves, Progress: c.progress}, engine.EtcdLog,
		name, e.Contact())
	if err != nil && ctx.Err() == nil && c.kills.count > 0 {
		return fmt.Errorf("%w\n%s", err, probeAdvice(c.Member(name).Etcd().Service.Path))
	}
	return err
}

func (c *catchUp) serves(ctx context.Context) (err error) {
	defer saveProof(ctx, c.Env)
	// A server that is not ready accepts the connection and says nothing.
	read, cancel := context.WithTimeout(ctx, max(stallGrace, min(time.Since(c.began)/4, task.TryTimeout)))
	defer cancel()
	if c.applied, err = c.learner.ReadLocal(read); err != nil {
		c.sendEntry(ctx)
		return cmp.Or(c.restartIfStalled(ctx), c.watchPod(ctx), err)
	}
	if c.applied < c.target {
		return fmt.Errorf("it is at revision %d of %d", c.applied, c.target)
	}
	return inRunsCluster(c.Env)(ctx, c.learner)
}

// sendEntry is for an idle cluster. A learner that has applied only a snapshot counts its applied index as 0, and past
// index 5,000 it refuses its own publish request as "too many requests" until it has applied an entry.
func (c *catchUp) sendEntry(ctx context.Context) {
	if time.Since(c.began) < time.Second || time.Since(c.lastEntry) < time.Second {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = c.contact.CommitNothing(ctx) // the next try sends another
	c.lastEntry = time.Now()
}

func (c *catchUp) progress(ctx context.Context) int64 {
	if c.Host(c.name) == nil {
		return c.applied
	}
	received, _ := c.Host(c.name).DataSize(ctx, c.Member(c.name).Host.Dirs) // no answer is no progress
	c.Observe.Counter(task.Bytes, c.StepID)(min(received, c.size), c.size)
	return received + c.applied
}

// restartIfStalled is for a learner that has missed its own publish entry in spite of triggerSnapshot, as a first
// joiner may before etcd 3.6. A restarted member publishes itself again at once.
func (c *catchUp) restartIfStalled(ctx context.Context) error {
	// A distribution's operator may promote the learner at any moment, and a stop after that would cost quorum.
	if c.restarted || c.Host(c.name) == nil || c.HasOperator() || c.size > restartSizeLimit || !c.stalled(ctx) {
		return nil
	}
	c.restarted, c.kills.lasted = true, false
	err := c.OnHosts(ctx, []string{c.name}, func(ctx context.Context, host *remote.Host, _ journal.Host) error {
		if err := host.Fence(ctx, c.Run.ID, false); err != nil {
			return err
		}
		return host.StartEtcd(ctx, c.Run.ID)
	})
	if err != nil {
		return task.Final(err)
	}
	return nil
}

func (c *catchUp) stalled(ctx context.Context) bool {
	named := func(members []snapshot.Member) bool {
		return slices.ContainsFunc(members, func(m snapshot.Member) bool { return m.Name == c.name && m.Learner })
	}
	if c.published.IsZero() {
		if members, _ := c.contact.Members(ctx); named(members) {
			c.published = time.Now()
		}
		return false
	}
	if waited := time.Since(c.published); waited < stallGrace || waited > restartWindow {
		return false
	}
	// Only a disk that holds the whole snapshot is one to start from.
	found, err := c.Host(c.name).Survey(ctx)
	whole := len(found.Disk.Damage) == 0 && found.Disk.AppliedIndex > 0 && named(found.Disk.Members)
	return err == nil && found.Running && whole
}
