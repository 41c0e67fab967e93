package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/requorum/requorum/recovery/internal/apply"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/plan"
	"github.com/requorum/requorum/recovery/internal/survey"
)

// stalePlan is how long a confirmation may take before the hosts are read again.
const stalePlan = 3 * time.Second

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

// RecoverOptions steer Recover.
type RecoverOptions struct {
	Consent
	// Survivor overrides the choice of the member whose disk is restored.
	Survivor string
	// SingleNode stops a rebuild at one member.
	SingleNode bool
}

// Recover diagnoses the cluster and carries out the least destructive remedy that
// works, or resumes an interrupted one. The report is filled in on failure too.
func Recover(ctx context.Context, target Target, options RecoverOptions) (Report, error) {
	session, err := target.open(ctx, access{lock: !options.DryRun})
	if err != nil {
		return NotStarted(err), err
	}
	if run := session.Cluster.Runs.Unfinished(); run != nil && run.State == journal.Undoing {
		// The old data may be half back, so the only way on is to finish that and look again.
		report, err := undo(ctx, target, session, options.Consent)
		session.Close()
		if err != nil || options.DryRun {
			return report, err
		}
		if report, err = Recover(ctx, target, options); report.Outcome == OutcomeRefused {
			// A refusal promises that nothing has changed, and the undo has changed the hosts.
			report.Outcome, err = OutcomeFailed, errors.New("the interrupted undo is finished, but no new recovery was begun: "+err.Error())
		}
		return report, err
	}
	defer session.Close()
	request := plan.Request{Survivor: options.Survivor, Dead: options.Dead, AcceptDataLoss: options.AcceptDataLoss, SingleNode: options.SingleNode}
	p, err := makePlan(ctx, session, request)
	if err != nil {
		return NotStarted(err), err
	}
	report := describePlan(p, describeRecovery)
	asked := time.Now()
	if goOn, err := options.approve(p, &report); !goOn {
		return report, err
	}
	if time.Since(asked) > stalePlan {
		if err := checkStillCurrent(ctx, session, p, request); err != nil {
			return ended(report, err)
		}
	}
	if !p.Resumed {
		p.Run.Started, p.Run.Operator = time.Now().UTC(), operator()
		p.Run.ID = p.Run.Started.Format("20060102-150405-") + strings.ToLower(rand.Text()[:4])
	}
	err = apply.Recover(ctx, session, p.Run, target.applyOptions(options.AcceptDataLoss))
	report.RunReport = describeRecovery(p)
	report.Kept = keptBy(ctx, session, p.Run)
	if err != nil {
		return ended(report, err)
	}
	report.Outcome = OutcomeRecovered
	if p.Run.Short() {
		report.Outcome = OutcomeDegraded
	}
	return report, nil
}

func makePlan(ctx context.Context, session *survey.Session, request plan.Request) (*plan.Plan, error) {
	if plan.Diagnose(session.Cluster, request.Survivor).Verdict != Healthy {
		if err := session.Inspect(ctx); err != nil {
			return nil, err
		}
	}
	return plan.Make(session.Cluster, request)
}

// approve reports whether to carry the plan out. If not, it has settled the report's outcome.
func (c Consent) approve(p *plan.Plan, report *Report) (goOn bool, err error) {
	nobodyAnswered := p.Cluster.Find(func(m *facts.Member) bool { return m.Access != facts.Unreachable }) == nil
	switch {
	case nobodyAnswered:
		err = errors.New(p.Cluster.Members[0].AccessError)
		report.Problems = []string{}
	case len(p.Problems) > 0:
		err = fault.Refusal("%s", strings.Join(p.Problems, "\n"))
	case p.Run == nil:
		report.Outcome = OutcomeNothingToDo
		if len(report.Missing) > 0 {
			report.Outcome = OutcomeDegraded
		}
	case c.DryRun:
	case c.Confirm == nil:
		err = fault.Refusal("the plan was not confirmed")
	default:
		if err = c.Confirm(*report); err == nil {
			return true, nil
		}
		err = fault.Refusal("%w", err)
	}
	if err != nil {
		*report, err = ended(*report, err)
	}
	return false, err
}

// checkStillCurrent refuses a plan that the cluster outgrew while the operator was reading it.
func checkStillCurrent(ctx context.Context, session *survey.Session, approved *plan.Plan, request plan.Request) error {
	if err := session.Refresh(ctx); err != nil {
		return err
	}
	fresh, err := makePlan(ctx, session, request)
	if err != nil {
		return err
	}
	sameStep := func(a, b journal.Step) bool { return a.ID() == b.ID() && slices.Equal(a.Hosts, b.Hosts) }
	if fresh.Run == nil || len(fresh.Problems) > 0 || !slices.EqualFunc(fresh.Run.Steps, approved.Run.Steps, sameStep) || approved.Run.Unapproved(fresh.Run.Losses) != nil {
		return fault.Refusal("the cluster changed while the plan was being confirmed; run the command again for a new plan")
	}
	return nil
}

func describeRecovery(p *plan.Plan) RunReport {
	if p.Run != nil {
		return describeRun(p.Run, p.Run.Steps)
	}
	report := describeRun(nil, nil)
	if p.Verdict == Degraded {
		for _, m := range p.Broken() {
			report.Missing = append(report.Missing, Missing{Name: m.Name, Reason: plan.Absence(m)})
		}
	}
	return report
}
