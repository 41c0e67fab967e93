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
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	executable, err := os.Executable()
	must(err)
	cluster, err := sandbox.New(t.TempDir(), 1, launcher(executable))
	must(err)
	defer cluster.Close()
	must(cluster.Start())
	client, err := connect(cluster.Members[0])
	must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()

	d := &drill{Options: Options{Timeout: time.Minute}, cluster: cluster, workload: workload{acknowledged: map[string]write{}}, report: Report{Acknowledged: 4}}
	for _, key := range []string{"kept", "deleted", "rewritten", "altered"} {
		resp, err := client.Put(ctx, keyPrefix+key, "value")
		must(err)
		d.workload.record(keyPrefix+key, write{"value", resp.Header.Revision})
	}
	_, err = client.Put(ctx, keyPrefix+"never acknowledged", "value")
	must(err)
	must(d.audit(ctx))

	lost := func(want int) {
		t.Helper()
		if err := d.audit(ctx); err == nil || d.report.Lost != want || !strings.Contains(err.Error(), fmt.Sprint(want, " of 4 ")) {
			t.Fatalf("lost %d, want %d: %v", d.report.Lost, want, err)
		}
	}
	_, err = client.Delete(ctx, keyPrefix+"deleted")
	must(err)
	lost(1)
	_, err = client.Put(ctx, keyPrefix+"rewritten", "value")
	must(err)
	lost(2)
	d.workload.record(keyPrefix+"altered", write{"another value", d.workload.acknowledged[keyPrefix+"altered"].revision})
	lost(3)

	cluster.Kill()
	d.Timeout, d.report.Lost = 100*time.Millisecond, 0
	if d.audit(ctx) == nil {
		t.Error("a member that cannot be read passed")
	}
}
