package drill

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/requorum/requorum/recovery/internal/sandbox"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == ServerCommand {
		fmt.Println(Serve(os.Args[2]))
		return
	}
	os.Exit(m.Run())
}

func TestAuditNoticesEveryKindOfLoss(t *testing.T) {
	executable, err := os.Executable()
	must(t, err)
	cluster, err := sandbox.New(t.TempDir(), 1, launcher(executable))
	must(t, err)
	defer cluster.Close()
	must(t, cluster.Start())
	writes := newWorkload("", "")
	keyPrefix := writes.prefix
	client, err := writes.connect(t.Context(), cluster.Members[0])
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()

	d := &drill{Options: Options{Timeout: time.Minute}, cluster: cluster, workload: writes, report: Report{Acknowledged: 4}}
	for _, key := range []string{"kept", "deleted", "rewritten", "altered"} {
		resp, err := client.Put(ctx, keyPrefix+key, "value")
		must(t, err)
		d.workload.record(keyPrefix+key, write{"value", resp.Header.Revision})
	}
	_, err = client.Put(ctx, keyPrefix+"never acknowledged", "value")
	must(t, err)
	must(t, d.audit(ctx))

	lost := func(want int) {
		t.Helper()
		if err := d.audit(ctx); err == nil || d.report.Lost != want || !strings.Contains(err.Error(), fmt.Sprint(want, " of 4 ")) {
			t.Fatalf("lost %d, want %d: %v", d.report.Lost, want, err)
		}
	}
	_, err = client.Delete(ctx, keyPrefix+"deleted")
	must(t, err)
	lost(1)
	_, err = client.Put(ctx, keyPrefix+"rewritten", "value")
	must(t, err)
	lost(2)
	d.workload.record(keyPrefix+"altered", write{"another value", d.workload.acknowledged[keyPrefix+"altered"].revision})
	lost(3)

	cluster.Kill()
	d.Timeout, d.report.Lost = 100*time.Millisecond, 0
	if d.audit(ctx) == nil {
		t.Error("a member that cannot be read passed")
	}
}
