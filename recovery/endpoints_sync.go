package recovery

import (
	"context"
	"errors"
	"slices"

	"github.com/requorum/requorum/recovery/internal/endpoints"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/rollout"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/recovery/internal/wait"
	"github.com/requorum/requorum/snapshot"
)

// SyncOptions steer SyncEndpoints.
type SyncOptions struct {
	DryRun bool
	// Confirm is shown a plan that could run, and returns nil to go on. If it is nil, every plan is refused.
	Confirm func(SyncReport) error
}

// SyncReport is a sync's plan before it runs, and its result afterwards.
type SyncReport struct {
	// Outcome is degraded when all went well, but an API server could not be read.
	Outcome Outcome `json:"outcome"`
	// Run names the directory in which each host keeps its original files. It is empty until the run has begun.
	Run string `json:"run,omitempty"`
	// Servers are as they were found, but for their Status.
	Servers  []APIServer `json:"servers"`
	Warnings []string    `json:"warnings"`
	Problems []string    `json:"problems"`
}

// SyncEndpoints gives each API server that lists the members itself the complete list of voters, one at a time,
// and rolls back one that does not come up. It finishes an interrupted one. The report is filled in on failure too.
func SyncEndpoints(ctx context.Context, target Target, options SyncOptions) (report SyncReport, err error) {
	defer func() {
		report.Servers, report.Warnings, report.Problems = orEmpty(report.Servers), orEmpty(report.Warnings), orEmpty(report.Problems)
		if err != nil {
			report.Outcome = outcomeOf(err)
		}
	}()
	session, err := target.open(ctx, access{})
	if err != nil {
		return report, err
	}
	defer session.Close()
	if report.Problems, err = reasonsNotToEdit(session.Cluster, "\"requorum endpoints check\" shows what is stale"); err != nil {
		return report, err
	}
	voters, err := currentVoters(ctx, session)
	if err != nil {
		return report, fault.Refusal("%w", err)
	}
	servers, unread, err := endpoints.Find(ctx, session)
	if err != nil {
		return report, err
	}
	servers = endpoints.InOrder(servers)
	report = planSync(ctx, session, servers, voters, unread)
	switch {
	case len(report.Problems) > 0:
		return report, refusalFor(report.Problems)
	case len(endpoints.Lacking(servers, voters)) == 0:
		report.Outcome = OutcomeNothingToDo
	case options.DryRun:
		return report, nil
	default:
		if err := confirm(options.Confirm, report); err != nil {
			return report, err
		}
		report.Outcome, report.Run = OutcomeSynced, newRunID()
		err = target.applySync(ctx, session, servers, voters, report)
	}
	if len(unread) > 0 {
		report.Outcome = OutcomeDegraded
	}
	return report, err
}

func planSync(ctx context.Context, session *survey.Session, servers []endpoints.Server, voters []snapshot.Member, unread []string) SyncReport {
	report := SyncReport{Outcome: OutcomePlanned, Servers: describeAPIServers(servers, voters), Warnings: slices.Clone(unread)}
	for i, server := range servers {
		if len(endpoints.Lacking(servers[i:i+1], voters)) == 0 {
			continue
		}
		var err error
		report.Servers[i].Status = string(rollout.Pending)
		if report.Servers[i].Wanted, err = endpoints.Check(ctx, session, server, voters); err != nil {
			report.Problems = append(report.Problems, err.Error())
		}
	}
	if len(endpoints.Lacking(servers, voters)) == 0 {
		return report
	}
	if len(servers) == 1 && servers[0].Running {
		report.Warnings = append(report.Warnings, "This is the only API server, so the Kubernetes API is down while it restarts.")
	}
	report.Warnings = append(report.Warnings, endpoints.KubeadmAdvice)
	return report
}

// applySync sets the Status of the report's servers.
func (t Target) applySync(ctx context.Context, session *survey.Session, servers []endpoints.Server, voters []snapshot.Member, report SyncReport) error {
	turn, err := rollout.TakeGate(ctx, session, gate.Holder{Run: report.Run, Member: "the API servers' endpoints"}, wait.Waiter{Observe: t.Observe})
	if err != nil {
		return err
	}
	defer rollout.LeaveGate(ctx, session, turn, report.Run)
	if now, err := currentVoters(ctx, session); err != nil || !slices.EqualFunc(now, voters, func(a, b snapshot.Member) bool { return a.ID == b.ID }) {
		return errors.Join(err, errStalePlan)
	}
	for i, server := range servers {
		if report.Servers[i].Wanted == nil {
			continue
		}
		options := endpoints.Options{Run: report.Run, Operator: operator(), Voters: voters, Patience: t.patience(), Observe: t.Observe, Step: "endpoints:" + server.Host.Name}
		_, err := options.Observe.Step(options.Step, "give the API server on "+server.Host.Name+" every voter", func() error {
			attempt, cancel := context.WithTimeout(ctx, wait.TryPatience)
			defer cancel()
			if err := turn.Check(attempt); err != nil {
				return err
			}
			return endpoints.SyncOne(ctx, session, server, options)
		})
		if report.Servers[i].Status = string(rollout.StatusAfter(err)); err != nil {
			return err
		}
	}
	return nil
}
