package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/event"
	"github.com/requorum/requorum/recovery/internal/parallel"
)

const (
	pollInterval = 50 * time.Millisecond
	// tryPatience bounds one attempt, so that a request which hangs is made again.
	tryPatience = 5 * time.Second
	// hostPatience is added to --timeout for operations that bound their own waits on the host.
	hostPatience = 2 * time.Minute
	// quietWait is how long a wait may last before it is worth a word.
	quietWait = time.Second
	etcdLog   = "etcd"
)

// wait is a condition to be polled.
type wait struct {
	// For completes "waiting for".
	For string
	// On names the hosts that it depends on. The first one's Program has its log shown on failure.
	On      []string
	Program string
	// Until returns nil when the condition holds, and otherwise why it does not.
	Until func(context.Context) error
	// Progress, if set, is a measure that moves the deadline whenever it grows.
	Progress func(context.Context) int64
	// Slow gives each attempt the whole patience, for one that reads all the data.
	Slow bool
}

// final marks an error that more waiting will not cure.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func (a *applier) await(ctx context.Context, w wait) error {
	began := time.Now()
	moved, furthest := began, int64(0)
	waiting := event.Event{Kind: event.Waiting, Step: a.step, Text: w.For}
	announce := time.AfterFunc(quietWait, func() { a.Observe.Tell(waiting) })
	defer announce.Stop()
	for {
		limit := tryPatience
		if w.Slow {
			limit = max(limit, a.Patience)
		}
		attempt, cancel := context.WithTimeout(ctx, limit)
		err := w.Until(attempt)
		if err != nil && w.Progress != nil {
			if reached := w.Progress(attempt); reached > furthest {
				moved, furthest = time.Now(), reached
			}
		}
		cancel()
		if err == nil || errors.As(err, new(final)) {
			return err
		}
		if lost := a.connected(w.On...); lost != nil && ctx.Err() == nil {
			return lost
		}
		if time.Since(moved) > a.Patience && ctx.Err() == nil {
			return fmt.Errorf("gave up waiting for %s after %s: %w%s", w.For, time.Since(began).Round(time.Second), err, a.logTail(ctx, w))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

// watchdog is for one long call to a host. It cancels the call when that stops reporting progress.
func (a *applier) watchdog(ctx context.Context, kind event.Kind) (_ context.Context, progress func(done, total int64), stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	// Some phases of a large restore report nothing for a while.
	limit := hostPatience + a.Patience
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("the host made no progress for %s; look for a hung disk", limit)) })
	report := a.Observe.Counter(kind, a.step)
	progress = func(done, total int64) {
		timer.Reset(limit)
		report(done, total)
	}
	return ctx, progress, func() {
		timer.Stop()
		cancel(nil)
	}
}

func (a *applier) logTail(ctx context.Context, w wait) string {
	if w.Program == "" || len(w.On) == 0 || a.host(w.On[0]) == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, tryPatience)
	defer cancel()
	lines, _ := a.host(w.On[0]).Logs(ctx, w.Program) // the wait's own failure is the news
	if len(lines) == 0 {
		return ""
	}
	return fmt.Sprintf("\nThe last lines from %s on %s:\n  %s", w.Program, w.On[0], strings.Join(lines, "\n  "))
}

// awaitEtcd waits for a condition on one member's server.
func (a *applier) awaitEtcd(ctx context.Context, name, what string, until func(context.Context, *clients.Etcd) error) error {
	client, err := a.etcd(name)
	if err != nil {
		return err
	}
	return a.await(ctx, wait{For: what, On: []string{name}, Program: etcdLog, Until: func(ctx context.Context) error { return until(ctx, client) }})
}

// awaitQuorum waits until a linearizable read goes through each of these members.
func (a *applier) awaitQuorum(ctx context.Context, names ...string) error {
	return parallel.Each(names, func(name string) error {
		return a.awaitEtcd(ctx, name, name+" to serve with a quorum", func(ctx context.Context, etcd *clients.Etcd) error {
			_, err := etcd.Read(ctx)
			return err
		})
	})
}
