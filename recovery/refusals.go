package recovery

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/endpoints"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/plan"
)

// requireAHost says why the first host was not reached, if none was.
func requireAHost(c *facts.Cluster) error {
	if len(c.Reached()) == 0 {
		return errors.New(c.Members[0].AccessError)
	}
	return nil
}

// reasonsNotToEdit lists what rules out any change to a running program's configuration, and returns that as a refusal too.
func reasonsNotToEdit(c *facts.Cluster, onOpenShift string) ([]string, error) {
	if err := requireAHost(c); err != nil {
		return nil, err
	}
	problems := slices.Clone(c.Obstacles)
	switch d, run := plan.Diagnose(c, ""), c.Runs.Unfinished(); {
	case endpoints.IsOpenShift(c):
		problems = append(problems, "OpenShift's operators own these files, and would undo any edit; "+onOpenShift)
	case run != nil:
		problems = append(problems, fmt.Sprintf("run %s is unfinished; \"requorum status\" says how to finish it", run.ID))
	case d.Verdict == Split || d.Verdict == Unknown:
		problems = append(problems, d.Summary)
	}
	if len(problems) > 0 {
		return problems, fault.Refusal("%s", strings.Join(problems, "\n"))
	}
	return nil, nil
}

func confirmEdit[Plan any](confirm func(Plan) error, plan Plan) error {
	if confirm == nil {
		return fault.Refusal("the plan was not confirmed")
	}
	if err := confirm(plan); err != nil {
		return fault.Refusal("%w", err)
	}
	return nil
}
