//go:build e2e

package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/requorum/requorum/testdata/s3test"
)

func TestE2EASaveKilledDuringItsUploadLeavesNoBackup(t *testing.T) {
	s3, m := s3test.Start(t), withBulk(t, 1)
	server, uploaded := httputil.NewSingleHostReverseProxy(orPanic(url.Parse(s3.URL))), make(chan struct{})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || !r.URL.Query().Has("uploadId") {
			server.ServeHTTP(w, r)
			return
		}
		close(uploaded)
		<-t.Context().Done()
	}))
	t.Cleanup(proxy.Close)
	const store = "s3://" + s3test.Bucket + "/nightly"
	temp := t.TempDir()
	env, save := append(s3.Env(), "TMPDIR="+temp), []string{"snapshot", "save", store, "--endpoints", m.ClientURL, "--compress", "--keep-last", "1"}
	killWhen(t, requorumWith(env, append(save, "--s3-endpoint", proxy.URL)...), uploaded)
	if d := listed(t, env, store); len(d.Backups)+len(d.Others) > 0 {
		t.Errorf("after SIGKILL: %+v", d)
	}
	for _, args := range [][]string{save, save, {"snapshot", "verify", store, "--max-age", "1h"}} {
		if out, err := requorumWith(env, args...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", args, err, out)
		}
	}
	if d, left := listed(t, env, store), orPanic(os.ReadDir(temp)); len(d.Backups) != 1 || len(left) > 0 {
		t.Errorf("after two more saves: %+v, and in TMPDIR %v", d, left)
	}
}

func TestE2ESystemdAcceptsTheScheduledUnits(t *testing.T) {
	dir := t.TempDir()
	service, timer := filepath.Join(dir, "requorum-backup.service"), filepath.Join(dir, "requorum-backup.timer")
	for _, every := range []string{"1m", "20m", "1h", "6h", "1d", "7d"} {
		for _, file := range []string{service, timer} {
			unit := orPanic(requorumWith(nil, "snapshot", "schedule", "/back ups/%z $HOME ${X} \"a\" 'b' \\ ; é\n[Unit]", "--every", every, "--format", filepath.Ext(file)[1:]).Output())
			must(t, os.WriteFile(file, unit, 0o644))
		}
		// It only warns of most faults, and also speaks of the machine's own units.
		out, err := exec.Command("systemd-analyze", "verify", service, timer).CombinedOutput()
		if err != nil || strings.Contains(string(out), "requorum-backup") {
			t.Errorf("every %s: %v\n%s", every, err, out)
		}
	}
	dump := exec.Command("systemd-analyze", "verify", service)
	dump.Env = append(os.Environ(), "SYSTEMD_LOG_LEVEL=debug")
	lines := strings.Split(string(orPanic(dump.CombinedOutput())), "\n")
	// This is the command as systemd has parsed it, before it makes one $ of two.
	const want = ` snapshot save "/back ups/%z \$\$HOME \$\${X} \"a\" 'b' \\ ; é\n[Unit]/"`
	lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "Command Line:") })
	if len(lines) == 0 || !strings.HasSuffix(lines[0], want) {
		t.Errorf("systemd reads the command as %q", lines)
	}
}
