package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/plan"
)

var errStalePlan = fault.Refusal("the cluster changed while the plan was being confirmed; run the command again for a new plan")

func refusalFor(problems []string) error { return fault.Refusal("%s", strings.Join(problems, "\n")) }

// reasonsNotToEdit lists what rules out any change to a running program's configuration, and returns that as a refusal too.
func reasonsNotToEdit(c *facts.Cluster, onOpenShift string) ([]string, error) {
	if err := c.RequireAHost(); err != nil {
		return nil, err
	}
	problems := slices.Clone(c.Obstacles)
	switch d, run := plan.Diagnose(c, ""), c.Runs.Unfinished(); {
	case c.IsOpenShift():
		problems = append(problems, "OpenShift's operators own these files, and would undo any edit; "+onOpenShift)
	case run != nil:
		problems = append(problems, fmt.Sprintf("run %s is unfinished; \"requorum status\" says how to finish it", run.ID))
	case d.Verdict == Split || d.Verdict == Unknown:
		problems = append(problems, d.Summary)
	}
	if len(problems) > 0 {
		return problems, refusalFor(problems)
	}
	return nil, nil
}
