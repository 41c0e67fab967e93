package task

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// TryTimeout bounds one attempt, so that a request which hangs is made again.
	TryTimeout   = 5 * time.Second
	pollInterval = 50 * time.Millisecond
	// quietWait is how long a wait may last before it is worth a word.
	quietWait = time.Second
	// hopeInterval is long because each look reads a log on the host.
	hopeInterval = 2 * time.Second
)

// Waiter waits on behalf of one step.
type Waiter struct {
	// Timeout is how long a wait may go without progress.
	Timeout time.Duration
	Observe Observer
	Step    string
}

// Condition is what to wait for. Only For and Until are required.
type Condition struct {
	// For completes "waiting for".
	For string
	// Until returns nil when the condition holds, and otherwise why it does not.
	Until func(context.Context) error
	// Progress is a measure that moves the deadline whenever it grows.
	Progress func(context.Context) int64
	// Slow gives each attempt the whole timeout, for one that reads all the data.
	Slow bool
	// Lost returns an error once the condition can no longer be watched.
	Lost func() error
	// Hopeless is asked now and then, and returns an error once waiting on is of no use. See LogWatch.
	Hopeless func(context.Context) error
	// Explain returns text to add to a failure, such as a line of a log.
	Explain func(context.Context) string
}

type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Final marks an error that more waiting will not cure.
func Final(err error) error { return final{err} }

// IsFinal reports whether an error has that mark.
func IsFinal(err error) bool { return errors.As(err, new(final)) }

type queued struct{ error }

func (q queued) Unwrap() error { return q.error }

// Queued marks a wait behind another live run. That one has deadlines of its own, so the time does not count.
func Queued(err error) error { return queued{err} }

type costly struct {
	error
	pause time.Duration
}

func (c costly) Unwrap() error { return c.error }

// RetryAfter marks the failure of an attempt that costs too much to be repeated at the usual interval.
func RetryAfter(pause time.Duration, err error) error { return costly{err, pause} }

// Await returns nil once the condition holds.
func (w Waiter) Await(ctx context.Context, c Condition) error {
	began := time.Now()
	moved, looked, furthest := began, began, int64(0)
	announce := time.AfterFunc(quietWait, func() { w.Observe.Tell(Event{Kind: Waiting, Step: w.Step, Text: c.For}) })
	defer announce.Stop()
	limit := TryTimeout
	if c.Slow {
		limit = max(limit, w.Timeout)
	}
	for {
		attempt, cancel := context.WithTimeout(ctx, limit)
		err := c.Until(attempt)
		if err != nil && c.Progress != nil {
			if reached := c.Progress(attempt); reached > furthest {
				moved, furthest = time.Now(), reached
			}
		}
		cancel()
		switch {
		case err == nil || IsFinal(err):
			return err
		case ctx.Err() != nil:
		case c.Lost != nil && c.Lost() != nil:
			return c.Lost()
		case errors.As(err, new(queued)):
			moved = time.Now()
		case time.Since(moved) > w.Timeout:
			return fmt.Errorf("gave up waiting for %s after %s: %w%s",
				c.For, time.Since(began).Round(time.Second), err, c.explanation(ctx))
		case c.Hopeless != nil && time.Since(looked) > hopeInterval:
			if err := c.Hopeless(ctx); err != nil {
				return fmt.Errorf("gave up waiting for %s: %w%s", c.For, err, c.explanation(ctx))
			}
			looked = time.Now()
		}
		marked, _ := errors.AsType[costly](err)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(max(pollInterval, marked.pause)):
		}
	}
}

func (c Condition) explanation(ctx context.Context) string {
	if c.Explain == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, TryTimeout)
	defer cancel()
	return c.Explain(ctx)
}

// Watchdog is for one long call to a host. It cancels the call when the host stops reporting progress.
func Watchdog(
	ctx context.Context, timeout time.Duration, report func(done, total int64),
) (_ context.Context, progress func(done, total int64), stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	limit := 2*time.Minute + timeout // some phases of a large restore report nothing for a while
	timer := time.AfterFunc(limit, func() {
		cancel(fmt.Errorf("the host made no progress for %s; look for a hung disk", limit))
	})
	progress = func(done, total int64) {
		timer.Reset(limit)
		report(done, total)
	}
	return ctx, progress, func() {
		timer.Stop()
		cancel(nil)
	}
}
