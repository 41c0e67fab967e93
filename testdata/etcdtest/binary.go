// Package etcdtest gives tests real etcd releases, and clusters of them on loopback.
package etcdtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Minors lists the releases that Binary builds with Go alone.
var Minors = []string{"3.5", "3.6", "3.7"}

var tools = map[string]string{
	"etcd":    "go.etcd.io/etcd/server/v3",
	"etcdutl": "go.etcd.io/etcd/etcdutl/v3",
	"etcdctl": "go.etcd.io/etcd/etcdctl/v3",
	"bbolt":   "go.etcd.io/bbolt/cmd/bbolt", // pinned with 3.6 only
}

var (
	builtMu sync.Mutex
	built   = map[string]string{}
)

// Both are taken at start-up, before a test changes its directory or its HOME.
var (
	root     = moduleRoot()
	buildEnv = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
)

func moduleRoot() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "testdata", "etcd", Minors[0], "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Binary returns the path of "etcd", "etcdutl" or "etcdctl" of a minor release
// such as "3.6". It builds the release pinned under testdata/etcd on first use;
// the file lives in Go's build cache and has its package's name, not the
// program's. 3.4 cannot be built that way, and is taken from the directory in
// REQUORUM_ETCD_3_4.
func Binary(t testing.TB, minor, program string) string {
	t.Helper()
	builtMu.Lock()
	defer builtMu.Unlock()
	key := minor + "/" + program
	if built[key] == "" {
		path, err := locate(minor, program)
		if err != nil {
			t.Fatalf("%s %s: %v", program, minor, err)
		}
		built[key] = path
	}
	return built[key]
}

func locate(minor, program string) (string, error) {
	tool, ok := tools[program]
	if !ok {
		return "", fmt.Errorf("no such program; want etcd, etcdutl or etcdctl")
	}
	if minor == "3.4" {
		dir := os.Getenv("REQUORUM_ETCD_3_4")
		if dir == "" {
			return "", fmt.Errorf("set REQUORUM_ETCD_3_4 to a directory that holds the programs of etcd 3.4")
		}
		return exec.LookPath(filepath.Join(dir, program))
	}
	module := filepath.Join(root, "testdata", "etcd", minor)

	// The test processes of several packages arrive here together: let one compile.
	lock, err := os.Open(module)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}

	// The run that links the tool prints a temporary path; the next prints the cached one.
	for range 2 {
		var stderr bytes.Buffer
		cmd := exec.Command("go", "tool", "-n", tool)
		cmd.Dir, cmd.Env, cmd.Stderr = module, buildEnv, &stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("go tool -n %s: %w\n%s", tool, err, &stderr)
		}
		if path, err := exec.LookPath(strings.TrimSpace(string(out))); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("go tool -n %s left no executable; is GOCACHE off?", tool)
}
