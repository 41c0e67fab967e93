package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// hang is the only bound in these tests: whatever takes so long would have taken for ever.
const hang = 2 * time.Minute

// inSandbox returns a command that runs in an empty directory, and can reach no host.
func inSandbox(t *testing.T, line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	t.Cleanup(cancel)
	args := strings.Fields(line)
	if readsHosts(parse(new(program).app(), args).command) {
		args = append(args, "--host", closedPort)
	}
	cmd := exec.CommandContext(ctx, "requorum", args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "TMPDIR=" + cmd.Dir}
	must(t, syscall.Mkfifo(filepath.Join(cmd.Dir, "fifo"), 0o600))
	return cmd
}

// startStuck returns once the command is in the middle of reading "fifo", which never ends.
func startStuck(t *testing.T, cmd *exec.Cmd) {
	fifo, err := os.OpenFile(filepath.Join(cmd.Dir, "fifo"), os.O_RDWR, 0)
	must(t, err)
	t.Cleanup(func() { fifo.Close() })
	must(t, cmd.Start())
	// More than the pipes on the way can hold, and less than any limit on a file.
	filler := bytes.Repeat([]byte("#\n"), 256<<10)
	must(t, fifo.SetWriteDeadline(time.Now().Add(hang)))
	_, err = fifo.Write(filler)
	must(t, err)
}

// together runs subtests that mostly wait all at once, however few the cores.
func together(t *testing.T, names []string, test func(*testing.T, string)) {
	var running sync.WaitGroup
	for _, name := range names {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	running.Wait()
}

func TestStuckCommandEndsOnSIGTERM(t *testing.T) {
	t.Parallel()
	backup, err := filepath.Abs("../../testdata/backups/encrypted.db.age")
	must(t, err)
	together(t, []string{
		"status --inventory fifo", "recover --yes --cacert fifo", "undo --yes --ssh-config fifo", "runs clean --yes --kubeconfig fifo",
		"member add cp4 --yes --identity fifo", "manifests rollout --yes --cacert fifo", "endpoints sync --yes --cacert fifo",
		"gate status --cacert fifo", "guard check --cacert fifo", "guard scale --yes --cacert fifo",
		"gate wait --name cp4 --data-dir none --output-file env --endpoints https://" + closedPort + " --cacert fifo",
		"snapshot save out.db --cacert fifo", "snapshot verify BACKUP --age-identity fifo",
		"snapshot restore BACKUP --age-identity fifo", "drill --from BACKUP --age-identity fifo",
	}, func(t *testing.T, line string) {
		var stdout, stderr bytes.Buffer
		cmd := inSandbox(t, strings.Replace(line, "BACKUP", "backup.age", 1)+" --json")
		must(t, os.Symlink(backup, filepath.Join(cmd.Dir, "backup.age")))
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		startStuck(t, cmd)
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait() // the exit code says it

		var document struct{ Error, Outcome string }
		if err := json.Unmarshal(stdout.Bytes(), &document); err != nil || !strings.HasPrefix(document.Error, "interrupted") {
			t.Errorf("stdout is %q (%v)", &stdout, err)
		}
		if slices.Contains([]string{"recover", "undo", "member"}, cmd.Args[1]) && document.Outcome != "failed" {
			t.Errorf("the outcome is %q", document.Outcome)
		}
		if said := strings.Join(strings.Fields(stderr.String()), " "); cmd.ProcessState.ExitCode() != exitFailed || !strings.Contains(said, "same command again") {
			t.Errorf("%v, after: %s", cmd.ProcessState, said)
		}
	})
}

func TestStuckCommandEndsWithNobodyReading(t *testing.T) {
	t.Parallel()
	unread, full, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	defer full.Close()
	must(t, full.SetWriteDeadline(time.Now().Add(time.Second)))
	_, _ = full.Write(make([]byte, 4<<20)) // fills the pipe, and times out
	cmd := inSandbox(t, "status --json --inventory fifo")
	cmd.Stdout, cmd.Stderr = full, full
	startStuck(t, cmd)
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailed {
		t.Errorf("%v", cmd.ProcessState)
	}
}

func TestSecondCtrlCStillWritesTheDocument(t *testing.T) {
	t.Parallel()
	var stdout bytes.Buffer
	cmd := inSandbox(t, "status --json --inventory fifo")
	cmd.Stdout = &stdout
	stderr, err := cmd.StderrPipe()
	must(t, err)
	startStuck(t, cmd)
	must(t, cmd.Process.Signal(os.Interrupt))
	_, err = io.ReadFull(stderr, make([]byte, len("Stopping at a safe point.")))
	must(t, err)
	must(t, cmd.Process.Signal(os.Interrupt))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailed || !json.Valid(stdout.Bytes()) {
		t.Errorf("%v, with %q", cmd.ProcessState, &stdout)
	}
}

func TestOneCtrlCThatArrivesTwiceStopsAtASafePoint(t *testing.T) {
	for name, test := range map[string]struct {
		first, second os.Signal
		gap           time.Duration
		abandoned     bool
	}{
		"at once":                {os.Interrupt, os.Interrupt, 0, false},
		"through a slow wrapper": {os.Interrupt, os.Interrupt, slowStop / 2, false},
		"when invited":           {os.Interrupt, os.Interrupt, slowStop, true},
		"after a hangup":         {syscall.SIGHUP, os.Interrupt, slowStop, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var abandoned, stopped atomic.Bool
			signals := make(chan os.Signal)
			defer close(signals)
			go stopOn(signals, func() { stopped.Store(true) }, func() { abandoned.Store(true) })
			signals <- test.first
			time.Sleep(test.gap)
			signals <- test.second
			if time.Sleep(10 * time.Second); !stopped.Load() || abandoned.Load() != test.abandoned {
				t.Errorf("%s: stopped %v, abandoned %v", name, stopped.Load(), abandoned.Load())
			}
		})
	}
}

func TestOnlySilenceEndsAnAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Bool
		in, connection := io.Pipe()
		defer connection.Close()
		go io.Copy(io.Discard, watchSilence(in, agentSilenceLimit, func() { ended.Store(true) })) //nolint:errcheck // a pipe
		for range 100 {
			time.Sleep(agentSilenceLimit / 2)
			_, _ = connection.Write([]byte("ping"))
		}
		if ended.Load() {
			t.Error("it ended on a live connection")
		}
		if time.Sleep(2 * agentSilenceLimit); !ended.Load() {
			t.Error("it outlived its connection")
		}
	})
}
