package recovery

import (
	"cmp"
	"context"

	"github.com/requorum/requorum/recovery/internal/rollout"
	"github.com/requorum/requorum/recovery/internal/wait"
)

// RolloutOptions steer Rollout.
type RolloutOptions struct {
	RenderOptions
	// AcceptDowntime allows a restart in a cluster of one or two voters.
	AcceptDowntime bool
	DryRun         bool
	// Confirm is shown a plan that could run, and returns nil to go on. If it is nil, every plan is refused.
	Confirm func(RolloutReport) error
}

// RolloutReport is a rollout's plan before it runs, and its result afterwards.
type RolloutReport struct {
	Outcome Outcome `json:"outcome"`
	// Run names the directory in which each host keeps its original files. It is empty until the run has begun.
	Run string `json:"run,omitempty"`
	// Members are in the order of their turns.
	Members []Manifest `json:"members"`
	// RollbackOnly says that a killed rollout left no quorum, so this one only puts Members back as they were.
	RollbackOnly bool     `json:"rollbackOnly"`
	Warnings     []string `json:"warnings"`
	Problems     []string `json:"problems"`
}

// Rollout applies what RenderManifests shows, one member at a time, and rolls back one that does not come up.
// It finishes or rolls back an interrupted one. The report is filled in on failure too.
func Rollout(ctx context.Context, target Target, options RolloutOptions) (report RolloutReport, err error) {
	defer func() {
		report.Members, report.Warnings, report.Problems = orEmpty(report.Members), orEmpty(report.Warnings), orEmpty(report.Problems)
		if err != nil {
			report.Outcome = outcomeOf(err)
		}
	}()
	revision, err := options.revision()
	if err != nil {
		return report, err
	}
	session, err := target.open(ctx, access{lock: !options.DryRun})
	if err != nil {
		return report, err
	}
	defer session.Close()
	if report.Problems, err = reasonsNotToEdit(session.Cluster, "change the Etcd resource instead"); err != nil {
		return report, err
	}
	p, err := rollout.Make(ctx, session, rollout.Request{Names: options.Members, Revision: revision, AcceptDowntime: options.AcceptDowntime})
	if err != nil {
		return report, err
	}
	report = RolloutReport{Outcome: OutcomePlanned, Members: describeManifests(p.Hosts), RollbackOnly: p.Rescue, Warnings: p.Warnings, Problems: p.Problems}
	switch {
	case len(p.Problems) > 0:
		return report, refusalFor(p.Problems)
	case len(p.Pending()) == 0:
		report.Outcome = OutcomeNothingToDo
		return report, nil
	case options.DryRun:
		return report, nil
	}
	if err := confirm(options.Confirm, report); err != nil {
		return report, err
	}
	// The same ID takes over the killed run's turn at the gate. The hosts' locks prove that it is gone.
	report.Run = cmp.Or(p.Resumes(), newRunID())
	err = p.Apply(ctx, session, report.Run, wait.Waiter{Patience: target.patience(), Observe: target.Observe})
	report.Outcome, report.Members = OutcomeRolledOut, describeManifests(p.Hosts)
	return report, err
}
