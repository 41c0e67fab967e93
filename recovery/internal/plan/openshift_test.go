package plan

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

func TestOpenShiftSteps(t *testing.T) {
	onOpenShift := func(traits ...trait) *facts.Cluster {
		c := cluster(traits...)
		for _, m := range c.Members {
			kubeadm(m)
			m.Etcd().Kubeadm, m.Etcd().OpenShift = false, true
		}
		return c
	}
	afterShortRun := func(restored bool) *facts.Cluster {
		c := onOpenShift(serving, serving, wiped)
		state := &journal.OpenShift{Noted: true, Earlier: json.RawMessage(`"false"`), Restored: restored}
		c.Runs = journal.Runs{{State: journal.Finished, ClusterID: oldCluster, OpenShift: state}}
		return c
	}
	for name, test := range map[string]struct {
		cluster                 *facts.Cluster
		steps, earlier, warning string
	}{
		"rebuild":           {onOpenShift(stopped, wiped, wiped), "override promote promote redeploy override-back verify", "", "Machines"},
		"replace":           {onOpenShift(serving, serving, wiped), "promote verify", "", ""},
		"override left set": {afterShortRun(false), "promote redeploy override-back verify", `"false"`, ""},
		"override restored": {afterShortRun(true), "promote verify", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := Make(test.cluster, Request{})
			if err != nil || p.Run == nil {
				t.Fatalf("no run was planned: %v", err)
			}
			var steps []string
			for _, step := range p.Run.Steps {
				if slices.Contains([]journal.Action{journal.Override, journal.Promote, journal.Redeploy, journal.OverrideBack, journal.Verify}, step.Action) {
					steps = append(steps, string(step.Action))
				}
			}
			if got := strings.Join(steps, " "); got != test.steps {
				t.Errorf("steps %q, want %q", got, test.steps)
			}
			if got := string(p.Run.OpenShift.Earlier); got != test.earlier {
				t.Errorf("the override's earlier value is %q, want %q", got, test.earlier)
			}
			if !strings.Contains(strings.Join(p.Run.Warnings, " "), test.warning) {
				t.Errorf("warnings %q, want one about %s", p.Run.Warnings, test.warning)
			}
		})
	}
}
