package recovery

import (
	"context"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/guard"
)

// guardChange is a planned change to the guard. It is nil when there is nothing to do.
type guardChange func(context.Context, *clients.Kube) error

type guardPlanner func(site *guardSite, report *GuardReport, openShift bool) (guardChange, error)

// change is what GuardInstall and GuardScale share: look, plan, ask, apply.
func (o GuardOptions) change(ctx context.Context, target Target, plan guardPlanner) (GuardReport, error) {
	report := emptyGuardReport(OutcomePlanned)
	site, err := target.guardSite(ctx)
	defer site.close()
	if err == nil {
		err = o.carryOut(ctx, site, &report, plan)
	}
	if err != nil {
		report.Outcome = outcomeOf(err)
	}
	return report, err
}

func (o GuardOptions) carryOut(ctx context.Context, site *guardSite, report *GuardReport, plan guardPlanner) error {
	looking, cancel := context.WithTimeout(ctx, site.target.patience())
	defer cancel()
	found, err := guard.List(looking, site.kube)
	if err != nil {
		return err
	}
	for _, deployment := range found {
		report.Found = append(report.Found, GuardDeployment(deployment))
	}
	openShift, err := guard.OnOpenShift(looking, site.kube)
	if err != nil {
		return err
	}
	change, err := plan(site, report, openShift)
	if change == nil {
		report.Outcome = OutcomeNothingToDo
	}
	if err != nil || change == nil || o.DryRun {
		return err
	}
	if err := confirm(o.Confirm, *report); err != nil {
		return err
	}
	applying, cancel := context.WithTimeout(ctx, site.target.patience())
	defer cancel()
	report.Outcome = OutcomeDone
	return change(applying, site.kube)
}

func emptyGuardReport(outcome Outcome) GuardReport {
	return GuardReport{Outcome: outcome, Found: []GuardDeployment{}, Warnings: []string{}}
}
