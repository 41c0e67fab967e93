package recovery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/requorum/requorum/recovery/internal/apply"
	"github.com/requorum/requorum/recovery/internal/event"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/plan"
	"github.com/requorum/requorum/recovery/internal/provision"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/snapshot/backup"
)

// stalePlan is how long a confirmation may take before the hosts are read again.
const stalePlan = 3 * time.Second

// RecoverOptions steer Recover.
type RecoverOptions struct {
	Consent
	// Survivor overrides the choice of the member whose disk is restored.
	Survivor string
	// SingleNode stops a rebuild at one member.
	SingleNode bool
	// Add are further hosts, as [user@]host[:port], that are to become members.
	Add []string
	Authority
	// From names a backup to restore in the place of a survivor's disk, and Backup says how to get at it.
	From   string
	Backup backup.Options
}

// Recover diagnoses the cluster and carries out the least destructive remedy that
// works, or resumes an interrupted one. The report is filled in on failure too.
func Recover(ctx context.Context, target Target, options RecoverOptions) (Report, error) {
	r := recovering{RecoverOptions: options, observer: target.Observe}
	var err error
	if r.provision, err = options.provisioning(); err != nil {
		return NotStarted(err), err
	}
	need := access{lock: !options.DryRun}
	if options.From != "" {
		if r.backup, err = openBackup(ctx, target, options.From, options.Backup); err != nil {
			return NotStarted(err), err
		}
		defer r.backup.Close()
		need.backup, r.provision.Kits = &r.backup.facts, r.backup.kits
	}
	session, err := target.open(ctx, need)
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
	if err := r.visitAdded(ctx, session); err != nil {
		return NotStarted(err), err
	}
	p, err := r.plan(ctx, session)
	if err != nil {
		return NotStarted(err), err
	}
	report := describePlan(p, describeRecovery(p))
	asked := time.Now()
	if goOn, err := options.approve(p, &report); !goOn {
		return report, err
	}
	if time.Since(asked) > stalePlan {
		if err := r.checkStillCurrent(ctx, session, p); err != nil {
			return ended(report, err)
		}
	}
	applying := target.applyOptions(options.AcceptDataLoss)
	if applying.Provision = r.provision; r.backup != nil {
		applying.BackupFile = r.backup.file
	}
	return carryOut(ctx, session, p, applying, report, OutcomeRecovered)
}

// recovering is one call of Recover, with the files that its options name.
type recovering struct {
	RecoverOptions
	observer  event.Observer
	provision provision.Options
	backup    *restoring
}

func (r recovering) visitAdded(ctx context.Context, session *survey.Session) error {
	for _, address := range r.Add {
		m, err := session.Visit(ctx, address, true)
		if err != nil {
			return err
		}
		if m.Access != facts.Reached {
			return fault.Refusal("%s cannot be added: %s", address, m.AccessError)
		}
		m.Wanted = true
	}
	return nil
}

func (r recovering) plan(ctx context.Context, session *survey.Session) (*plan.Plan, error) {
	if r.backup != nil || plan.Diagnose(session.Cluster, r.Survivor).Verdict != Healthy {
		if err := cmp.Or(session.Inspect(ctx), assessAll(ctx, session, r.provision)); err != nil {
			return nil, err
		}
	}
	if r.backup != nil {
		if err := r.backup.compare(ctx, session, r.observer); err != nil {
			return nil, err
		}
	}
	return plan.Make(session.Cluster, plan.Request{Survivor: r.Survivor, Dead: r.Dead, AcceptDataLoss: r.AcceptDataLoss, SingleNode: r.SingleNode})
}

// carryOut applies an approved plan, and completes its report.
func carryOut(ctx context.Context, session *survey.Session, p *plan.Plan, options apply.Options, report Report, success Outcome) (Report, error) {
	if !p.Resumed {
		p.Run.ID, p.Run.Started, p.Run.Operator = newRunID(), time.Now().UTC(), operator()
	}
	err := apply.Recover(ctx, session, p.Run, options)
	report.RunReport = describeRun(p.Run)
	report.Kept = keptBy(ctx, session, p.Run)
	if err != nil {
		// Whatever kind of error stopped it, the run has begun, so that it changed nothing cannot be promised.
		report.Outcome = OutcomeFailed
		return report, fault.Plain(err)
	}
	if report.Outcome = success; p.Run.Short() {
		report.Outcome = OutcomeDegraded
	}
	return report, nil
}

// checkStillCurrent refuses a plan that the cluster outgrew while the operator was reading it.
func (r recovering) checkStillCurrent(ctx context.Context, session *survey.Session, approved *plan.Plan) error {
	if err := session.Refresh(ctx); err != nil {
		return err
	}
	fresh, err := r.plan(ctx, session)
	if err != nil {
		return err
	}
	sameStep := func(a, b journal.Step) bool { return a.ID() == b.ID() && slices.Equal(a.Hosts, b.Hosts) }
	if fresh.Run == nil || len(fresh.Problems) > 0 || !slices.EqualFunc(fresh.Run.Steps, approved.Run.Steps, sameStep) || approved.Run.Unapproved(fresh.Run.Losses) != nil {
		return errStalePlan
	}
	return nil
}

func describeRecovery(p *plan.Plan) RunReport {
	report := describeRun(p.Run)
	if p.Run == nil && p.Verdict == Degraded {
		for _, m := range p.Broken() {
			report.Missing = append(report.Missing, Missing{Name: m.Name, Reason: plan.Absence(m)})
		}
	}
	return report
}
