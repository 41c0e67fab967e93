package recovery_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/recovery/internal/sandbox"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for etcd's own timers, so more of them fit than there are processors.
	_ = flag.Set("test.parallel", "10")
	flag.Parse()
	os.Exit(m.Run())
}

// bed is a cluster of stock etcd processes, a client's record of its writes, and ways to fail both.
type bed struct {
	*testing.T
	*sandbox.Cluster
	target recovery.Target
	login  []string

	mu           sync.Mutex
	acknowledged map[string]write
	attempts     int
	// faults are the errors that connecting to a host gives.
	faults map[string]error
	// unstartable members exit at once.
	unstartable map[string]bool
	connections []*remote.Host
}

func newBed(t *testing.T, minor string, size int, settings ...string) *bed {
	t.Parallel()
	return startBed(t, minor, size, settings...)
}

// startBed starts a cluster, with these lines added to each configuration, and writes to it.
func startBed(t *testing.T, minor string, size int, settings ...string) *bed {
	b := &bed{T: t, acknowledged: map[string]write{}, faults: map[string]error{}, unstartable: map[string]bool{}}
	binary := etcdtest.Binary(t, minor, "etcd")
	var err error
	b.Cluster, err = sandbox.New(t.TempDir(), size, func(configFile string) *exec.Cmd {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.unstartable[filepath.Base(filepath.Dir(configFile))] {
			return exec.Command(binary, "--no-such-flag")
		}
		return exec.Command(binary, "--config-file", configFile)
	}, settings...)
	b.must(err)
	t.Cleanup(b.Close)
	b.target = recovery.Target{Connector: b, Hosts: []string{"m1"}}
	b.must(b.Start())
	b.write("m1", 20)
	b.awaitInStep(b.names()...)
	return b
}

func (b *bed) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bed) names() (names []string) {
	for _, m := range b.Members {
		names = append(names, m.Name)
	}
	return names
}

// Connect implements remote.Connector.
func (b *bed) Connect(ctx context.Context, to remote.Destination, upload remote.Progress) (*remote.Host, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.faults[to.Address]; err != nil {
		return nil, err
	}
	to.Address = strings.TrimPrefix(to.Address, "admin@")
	host, err := b.Cluster.Connect(ctx, to, upload)
	if err == nil {
		b.connections = append(b.connections, host)
	}
	return host, err
}

func (b *bed) setFault(err error, names ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range names {
		b.faults[name] = err
	}
}

func (b *bed) setUnstartable(name string, unstartable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unstartable[name] = unstartable
}

func (b *bed) powerOff(names ...string) {
	b.setFault(fmt.Errorf("%w: it is switched off", remote.ErrUnreachable), names...)
	for _, name := range names {
		b.Member(name).Stop()
	}
}

func (b *bed) wipe(names ...string) {
	for _, name := range names {
		b.must(b.Member(name).Wipe())
	}
}

// disaster kills every member just after a write, so that the databases trail the logs, and destroys all disks but m1's.
func (b *bed) disaster() {
	b.write("m1", 5)
	b.awaitInStep("m1")
	b.Kill()
	b.wipe(b.names()[1:]...)
}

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
