package recovery

import (
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/plan"
)

// Consent is what the operator allows a command that changes the cluster to do.
type Consent struct {
	// Dead names unreachable members whose etcd is stopped and will stay so.
	Dead []string
	// AcceptDataLoss allows a plan that knowingly stops serving some data.
	AcceptDataLoss bool
	// DryRun stops at the plan.
	DryRun bool
	// Confirm is shown a plan that could run, and returns nil to go on. If it is nil, every plan is refused.
	Confirm func(Report) error
}

// approve reports whether to carry the plan out. If not, it has settled the report's outcome.
func (c Consent) approve(p *plan.Plan, report *Report) (goOn bool, err error) {
	nobodyAnswered := p.Cluster.Find(func(m *facts.Member) bool { return m.Access != facts.Unreachable }) == nil
	switch {
	case nobodyAnswered:
		err = p.Cluster.RequireAHost()
		report.Problems = []string{}
	case len(p.Problems) > 0:
		err = refusalFor(p.Problems)
	case p.Run == nil:
		report.Outcome = OutcomeNothingToDo
		if len(report.Missing) > 0 {
			report.Outcome = OutcomeDegraded
		}
	case c.DryRun:
	default:
		if err = confirm(c.Confirm, *report); err == nil {
			return true, nil
		}
	}
	if err != nil {
		*report, err = ended(*report, err)
	}
	return false, err
}

// confirm returns a refusal unless ask agrees to the plan.
func confirm[Plan any](ask func(Plan) error, plan Plan) error {
	if ask == nil {
		return fault.Refusal("the plan was not confirmed")
	}
	if err := ask(plan); err != nil {
		return fault.Refusal("%w", err)
	}
	return nil
}
