package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

type drillResult struct {
	code           int
	stdout, stderr []byte
	leftovers      []os.DirEntry
}

// runDrill signals the drill's process group, as a terminal does, when a line of its progress starts with at.
// It returns only when the drill and every process that it started have ended.
func runDrill(t *testing.T, at string, signal syscall.Signal) (result drillResult) {
	tmp := filepath.Join(t.TempDir(), `it's a "dir" $HOME #1`)
	// Every descendant inherits the writing end, so the reading end sees the last of them go.
	allGone, alive, err := os.Pipe()
	must(t, err)
	defer allGone.Close()
	must(t, os.Mkdir(tmp, 0o700))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var stdout bytes.Buffer
	cmd := exec.CommandContext(ctx, "nohup", "requorum", "drill", "--json")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + tmp, "HOME=" + tmp, "ETCD_NAME=foreign", "HTTP_PROXY=http://" + closedPort}
	cmd.Stdout, cmd.ExtraFiles, cmd.SysProcAttr = &stdout, []*os.File{alive}, &syscall.SysProcAttr{Setpgid: true}
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	alive.Close()
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		result.stderr = append(append(result.stderr, lines.Bytes()...), '\n')
		if at != "" && strings.HasPrefix(lines.Text(), at) {
			must(t, syscall.Kill(-cmd.Process.Pid, signal))
			at = ""
		}
	}
	_ = cmd.Wait() // the exit code says it
	t.Logf("%s", result.stderr)
	must(t, allGone.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(allGone); err != nil {
		t.Errorf("a process outlived the drill: %v", err)
	}
	result.code, result.stdout = cmd.ProcessState.ExitCode(), stdout.Bytes()
	result.leftovers, err = os.ReadDir(tmp)
	must(t, err)
	return result
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r drillResult) document(t *testing.T, code int) (document drillDocument) {
	t.Helper()
	if r.code != code || len(r.leftovers) > 0 {
		t.Errorf("exit code %d, want %d; left in TMPDIR: %v", r.code, code, r.leftovers)
	}
	must(t, json.Unmarshal(r.stdout, &document))
	return document
}

func TestDrill(t *testing.T) {
	t.Parallel()
	interruptedAt := func(line string) func(*testing.T) {
		return func(t *testing.T) {
			if got := runDrill(t, line, syscall.SIGINT).document(t, exitFailed); got.Passed || got.Error != "interrupted" {
				t.Errorf("passed %v, error %q", got.Passed, got.Error)
			}
		}
	}
	// Drills mostly wait, so they all run at once, however few the cores.
	var drills sync.WaitGroup
	defer drills.Wait()
	for name, test := range map[string]func(*testing.T){
		"passes, through a hangup": func(t *testing.T) {
			result := runDrill(t, "done   load ", syscall.SIGHUP)
			got := result.document(t, exitOK)
			if !got.Passed || got.Acknowledged < 1000 || got.Lost != 0 || got.Recovery.Remedy != "rebuild" {
				t.Errorf("got %s", result.stdout)
			}
			must(t, checkPlain(string(result.stderr)))
		},
		"Ctrl-C early": interruptedAt("start  load:"),
		"Ctrl-C late":  interruptedAt("done   prove "),
		"killed": func(t *testing.T) {
			if result := runDrill(t, "done   prove ", syscall.SIGKILL); result.code != -1 {
				t.Errorf("it ended by itself, with exit code %d", result.code)
			}
		},
	} {
		drills.Go(func() { t.Run(name, test) })
	}
}
