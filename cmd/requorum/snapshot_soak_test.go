//go:build soak && linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/requorum/requorum/testdata/etcdtest"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	maxAnonymousKiB = 512_000_000 / 1024
	soakValueBytes  = 10_000
	soakBatch       = 100
)

var (
	anonymousLine = regexp.MustCompile(`RssAnon:\s+(\d+) kB`)
	slowStep      = regexp.MustCompile(`(?m)^done +(\S+) \((\d+)\.\ds\)$`)
)

// measured runs the built program, and holds it to the limit on memory and to showing progress.
func measured[Document any](t *testing.T, program string, args ...string) (document Document) {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.Command(program, append([]string{"snapshot", "--json"}, args...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = &stdout, &stderr, []string{"TMPDIR=" + t.TempDir()}
	must(t, cmd.Start())
	began, exited := time.Now(), make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	peak := 0
	for running := true; running; {
		select {
		case err := <-exited:
			if running = false; err != nil {
				t.Fatalf("%q: %v\n%s", args, err, &stderr)
			}
		case <-time.After(5 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if match := anonymousLine.FindSubmatch(status); match != nil {
				peak = max(peak, orPanic(strconv.Atoi(string(match[1]))))
			}
		}
	}
	t.Logf("%s: %d MiB at most, in %.1fs", strings.Join(args, " "), peak/1024, time.Since(began).Seconds())
	if peak == 0 || peak > maxAnonymousKiB {
		t.Errorf("%q took %d KiB of anonymous memory", args, peak)
	}
	steps := slowStep.FindAllStringSubmatch(stderr.String(), -1)
	if steps == nil {
		t.Errorf("%q showed no step:\n%s", args, &stderr)
	}
	for _, step := range steps {
		// A log gets an amount every two seconds.
		if orPanic(strconv.Atoi(step[2])) >= 5 && !strings.Contains(stderr.String(), "at     "+step[1]+": ") {
			t.Errorf("%q showed no progress in %s:\n%s", args, step[1], &stderr)
		}
	}
	must(t, json.Unmarshal([]byte(stdout.String()), &document))
	return document
}

// fillToSize writes Kubernetes-like keys with values that do not compress.
func fillToSize(t *testing.T, client *clientv3.Client, megabytes int) (keys int) {
	var group errgroup.Group
	group.SetLimit(4)
	for ; keys*soakValueBytes < megabytes*1e6; keys += soakBatch {
		first := keys
		group.Go(func() error {
			random, value := rand.NewChaCha8([32]byte{byte(first / soakBatch), byte(first / soakBatch >> 8)}), make([]byte, soakValueBytes)
			var puts []clientv3.Op
			for i := first; i < first+soakBatch; i++ {
				orPanic(random.Read(value))
				puts = append(puts, clientv3.OpPut(fmt.Sprintf("/registry/configmaps/namespace-%d/object-%d", i%100, i), string(value)))
			}
			_, err := client.Txn(t.Context()).Then(puts...).Commit()
			return err
		})
	}
	must(t, group.Wait())
	return keys
}

// TestAHugeDatabaseFitsInLittleMemory needs about five times REQUORUM_SOAK_MB, by default 4000, in TMPDIR.
func TestAHugeDatabaseFitsInLittleMemory(t *testing.T) {
	program := filepath.Join(t.TempDir(), "requorum")
	build := exec.Command("go", "build", "-o", program, ".")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Chdir(t.TempDir())
	m := etcdtest.NewCluster(t, "3.6", 1, "--quota-backend-bytes=8000000000", "--election-timeout=5000", "--snapshot-count=100")[0]
	client := m.Client()
	keys := fillToSize(t, client, orPanic(strconv.Atoi(cmp.Or(os.Getenv("REQUORUM_SOAK_MB"), "4000"))))
	identity := orPanic(age.GenerateX25519Identity())
	must(t, os.WriteFile("identity", []byte(identity.String()), 0o600))
	type counted struct{ Keys, Added, Changed, Deleted int }
	expect := func(want counted, args ...string) {
		t.Helper()
		if got := measured[counted](t, program, args...); got != want {
			t.Errorf("%q: got %+v, want %+v", args, got, want)
		}
	}

	expect(counted{Keys: keys}, "save", "sealed/", "--endpoints", m.ClientURL, "--compress", "--age-recipient", identity.Recipient().String())
	expect(counted{Keys: keys}, "verify", "sealed", "--age-identity", "identity")
	must(t, os.RemoveAll("sealed"))
	expect(counted{Keys: keys}, "save", "plain.db", "--endpoints", m.ClientURL)
	expect(counted{Keys: keys}, "verify", "plain.db")
	orPanic(client.Put(t.Context(), "/added", "later"))
	expect(counted{Added: 1}, "diff", "plain.db", "live", "--endpoints", m.ClientURL)
	m.Kill()
	expect(counted{Added: 1}, "diff", "plain.db", m.DataDir)
	must(t, os.RemoveAll(m.DataDir))
	expect(counted{Keys: keys}, "restore", "plain.db", "--data-dir", m.DataDir, "--name", m.Name, "--initial-advertise-peer-urls", m.PeerURL)
	etcdtest.Cluster{m}.Start()
	if served := orPanic(m.Client().Get(t.Context(), "/", clientv3.WithPrefix(), clientv3.WithCountOnly())).Count; served != int64(keys) {
		t.Errorf("the restored member serves %d keys, want %d", served, keys)
	}
}
