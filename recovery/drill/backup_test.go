package drill

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/recovery/internal/sandbox"
	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// filled starts one stock server, and gives it two plain keys and one under a short lease.
func filled(t *testing.T, minor string) (*sandbox.Cluster, *clientv3.Client) {
	binary := etcdtest.Binary(t, minor, "etcd")
	cluster, err := sandbox.New(t.TempDir(), 1, func(config string) *exec.Cmd { return exec.Command(binary, "--config-file", config) })
	must(t, err)
	t.Cleanup(cluster.Close)
	must(t, cluster.Start())
	client, err := newWorkload("", "").connect(t.Context(), cluster.Members[0])
	must(t, err)
	t.Cleanup(func() { client.Close() })
	for _, key := range []string{"a", "b"} {
		_, err = client.Put(t.Context(), key, "value")
		must(t, err)
	}
	lease, err := client.Grant(t.Context(), 3)
	must(t, err)
	_, err = client.KeepAlive(t.Context(), lease.ID)
	must(t, err)
	_, err = client.Put(t.Context(), "leased", "value", clientv3.WithLease(lease.ID))
	must(t, err)
	return cluster, client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, minor string, cluster *sandbox.Cluster) string {
	file := filepath.Join(t.TempDir(), "backup.db")
	if output, err := exec.Command(etcdtest.Binary(t, minor, "etcdctl"), "--endpoints", cluster.Members[0].ClientURL, "snapshot", "save", file).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return file
}

func TestDrillProvesABackup(t *testing.T) {
	t.Parallel()
	cluster, _ := filled(t, "3.5")
	file := save(t, "3.5", cluster)
	cluster.Kill()

	report, err := Run(t.Context(), Options{From: file})
	must(t, err)
	if b := report.Backup; !report.Passed || b.Keys != 3 || b.Name != file || b.RestoreSeconds <= 0 || b.Expired > 1 {
		t.Errorf("%+v, %+v", report, b)
	}

	info, err := os.Stat(file)
	must(t, err)
	must(t, os.Truncate(file, info.Size()/2))
	if report, err := Run(t.Context(), Options{From: file}); !errors.Is(err, recovery.ErrUsage) || report.Passed {
		t.Errorf("a truncated backup gave %+v, %v", report, err)
	}
}

func TestCompareNoticesEveryKindOfDifference(t *testing.T) {
	t.Parallel()
	cluster, client := filled(t, "3.6")
	keys, err := snapshot.List(t.Context(), snapshot.Source{File: save(t, "3.6", cluster)})
	must(t, err)
	d := &drill{
		Options: Options{Timeout: time.Minute}, cluster: cluster, workload: newWorkload("", ""),
		original: &original{keys: keys, leased: map[string]bool{}}, report: Report{Backup: &BackupReport{}},
	}
	after := func(op clientv3.Op, want string) {
		t.Helper()
		_, err := client.Do(t.Context(), op)
		must(t, err)
		if err := d.compare(t.Context(), "compare", 0); want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
	after(clientv3.OpPut(d.workload.prefix+"own", ""), "")
	after(clientv3.OpDelete("leased"), "")
	after(clientv3.OpPut("c", ""), `"c", which was added`)
	after(clientv3.OpPut("b", "other"), `"b", which was changed`)
	after(clientv3.OpDelete("a"), `"a", which was deleted`)
}
