package recovery_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/requorum/requorum/recovery"
)

// command is recover or undo, with its options bound.
type command func(context.Context, recovery.Target) (recovery.Report, error)

func agree(recovery.Report) error { return nil }

func recoverWith(options recovery.RecoverOptions) command {
	if options.Confirm == nil {
		options.Confirm = agree
	}
	return func(ctx context.Context, target recovery.Target) (recovery.Report, error) {
		return recovery.Recover(ctx, target, options)
	}
}

func undoWith(consent recovery.Consent) command {
	consent.Confirm = agree
	return func(ctx context.Context, target recovery.Target) (recovery.Report, error) {
		return recovery.Undo(ctx, target, consent)
	}
}

var (
	plainRecover = recoverWith(recovery.RecoverOptions{})
	plainUndo    = undoWith(recovery.Consent{})
	acceptLoss   = recovery.Consent{AcceptDataLoss: true}
)

// point is an instant in a run. A step has finished before the journal says so, and the next starts after.
type point struct {
	step     string
	finished bool
}

func before(step string) point { return point{step, false} }
func after(step string) point  { return point{step, true} }

func (p point) String() string {
	if p.finished {
		return "after " + p.step
	}
	return "before " + p.step
}

// at makes the next command pause at a point while something happens.
func (b *bed) at(p point, happen func()) {
	var once sync.Once
	b.target.Observe = func(e recovery.Event) {
		if e.Step == p.step && (e.Kind == recovery.StepFinished && p.finished || e.Kind == recovery.StepStarted && !p.finished) {
			once.Do(happen)
		}
	}
}

func (b *bed) run(do command, want recovery.Outcome, mentions ...string) recovery.Report {
	b.Helper()
	report, err := do(b.Context(), b.target)
	b.target.Observe = nil
	if failure := want == recovery.OutcomeFailed || want == recovery.OutcomeRefused; report.Outcome != want || (err != nil) != failure {
		b.Fatalf("the outcome is %s, want %s\nerror: %v\nbefore: %+v\nreport: %+v", report.Outcome, want, err, report.Before, report.RunReport)
	}
	for _, text := range mentions {
		if !strings.Contains(fmt.Sprint(err, report.RunReport), text) {
			b.Errorf("nothing mentions %q\nerror: %v\nreport: %+v", text, err, report.RunReport)
		}
	}
	return report
}

func (b *bed) dropConnections() {
	b.mu.Lock()
	connections := slices.Clone(b.connections)
	b.mu.Unlock()
	for _, host := range connections {
		host.Close()
	}
}

// kill ends a command at a point as SIGKILL would: every connection drops, so nothing more reaches a host or a server.
func (b *bed) kill(do command, p point) {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	b.at(p, func() {
		b.dropConnections()
		cancel()
	})
	report, err := do(ctx, b.target)
	b.target.Observe = nil
	if ctx.Err() == nil || report.Outcome != recovery.OutcomeFailed || errors.Is(err, recovery.ErrRefused) {
		b.Fatalf("a command that was to be killed %s ended as %s: %v", p, report.Outcome, err)
	}
}

func (b *bed) checkVerdict(want recovery.Verdict) recovery.StatusReport {
	b.Helper()
	status, err := recovery.Status(b.Context(), b.target)
	if b.must(err); status.Verdict != want {
		b.Fatalf("the verdict is %s, want %s: %+v", status.Verdict, want, status)
	}
	return status
}
