package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/remedy"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/recovery/internal/task"
)

// This file turns journals and plans into reports.

// describeRun gives the empty report for a nil run.
func describeRun(run *journal.Run) RunReport {
	report := RunReport{
		Remedy: string(journal.None), Steps: []Step{}, Verification: []Check{}, Losses: []string{}, Warnings: []string{},
		Missing: []Missing{}, Kept: []Kept{},
	}
	if run == nil {
		return report
	}
	report.Run, report.Remedy, report.Warnings = run.ID, string(run.Remedy), orEmpty(run.Warnings)
	report.Survivor = cmp.Or(run.Survivor(), run.Chosen)
	if run.ID != "" {
		report.State = string(run.State)
	}
	report.Steps, report.Stopped = describeSteps(run.Steps), describeStopped(run)
	for _, check := range run.Checks {
		report.Verification = append(report.Verification, Check{
			Name: check.Name, Result: string(check.Result), Detail: check.Detail,
		})
	}
	for _, loss := range run.Losses {
		report.Losses = append(report.Losses, loss.Text)
	}
	for _, host := range run.Hosts {
		if host.Missing() {
			fenced := slices.ContainsFunc(run.Steps, func(s journal.Step) bool {
				return s.Action == journal.Fence && slices.Contains(s.Hosts, host.Name)
			})
			report.Missing = append(report.Missing, Missing{
				Name: host.Name, Reason: host.LeftOut, JoinCommand: host.JoinCommand,
				Unfenced: run.Restores() && host.JoinCommand == nil && !fenced,
			})
		}
	}
	if run.Backup != nil {
		report.Remedy, report.Backup = "restore", new(RestoredBackup(*run.Backup))
	}
	if s := run.Salvage; s != nil {
		if report.Salvage = new(cluster.LoadAccount(s.Account)); s.Backup != nil {
			report.Backup = new(RestoredBackup(*s.Backup))
		}
	}
	if r := run.Restored; r != nil {
		report.Restored = &Restored{
			ClusterID: fmt.Sprintf("%x", r.ClusterID), Keys: r.Salvage.Keys,
			SourceRevision: r.Salvage.Revision, Revision: r.Revision,
			EntriesReplayed: r.Salvage.Replayed, EntriesUncommitted: r.Salvage.Uncommitted, Snapshot: run.Snapshot,
		}
	}
	return report
}

func describeStopped(run *journal.Run) string {
	if run.State != journal.Running || run.ID == "" || !run.MayHaveBegun(journal.Fence) {
		return ""
	}
	etcd := run.Names(func(h journal.Host) bool {
		if h.Role == journal.Restarted {
			return run.Awaits(journal.Restart, "")
		}
		return run.Awaits(journal.StartMember, h.Name) && h.Touched()
	})
	controlPlane := run.Names(func(h journal.Host) bool { return run.Awaits(journal.ControlPlane, h.Name) })
	sorted := func(names []string) string { return strings.Join(slices.Sorted(slices.Values(names)), ", ") }
	var sentences []string
	if len(etcd) > 0 {
		sentences = append(sentences, "etcd is still stopped on "+sorted(etcd)+".")
	}
	if len(controlPlane) > 0 {
		sentences = append(sentences, "The Kubernetes control plane is still stopped on "+sorted(controlPlane)+".")
	}
	return strings.Join(sentences, " ")
}

func describeSteps(steps []journal.Step) []Step {
	described := []Step{}
	for _, step := range steps {
		described = append(described, Step{
			ID: step.ID(), Text: step.Text, Status: string(step.Status), Seconds: step.Seconds, Started: step.Started,
		})
	}
	return described
}

func describePlan(p *remedy.Plan, run RunReport) Report {
	return Report{
		Outcome: OutcomePlanned, Before: new(describeCondition(p.Diagnosis)), RunReport: run, Resumed: p.Resumed,
		Problems: orEmpty(p.Problems),
	}
}

// keptBy asks the hosts what a run has set aside. One that cannot say is left out.
func keptBy(ctx context.Context, session *survey.Session, run *journal.Run) []Kept {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	kept, _ := task.Map(run.Hosts, func(h journal.Host) (Kept, error) {
		host := session.Host(session.Cluster.Of(h))
		if host == nil {
			return Kept{}, nil
		}
		data, err := host.Kept(ctx, run.ID)
		return Kept{Name: h.Name, Paths: data.Paths, Bytes: data.Bytes}, err
	})
	return slices.DeleteFunc(kept, func(k Kept) bool { return len(k.Paths) == 0 })
}

// orEmpty makes JSON say [] rather than null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func storeCondition(condition Condition) *journal.Found {
	found := &journal.Found{Verdict: string(condition.Verdict), Summary: condition.Summary}
	for _, m := range condition.Members {
		stored := journal.FoundMember{
			Name: m.Name, Host: m.Host, PeerURLs: m.PeerURLs, Reachable: m.Reachable,
			State: m.State, Running: m.Running, Leader: m.Leader, Version: m.Version, Notes: m.Notes,
		}
		if m.Disk != nil {
			stored.Disk = new(journal.FoundDisk(*m.Disk))
		}
		found.Members = append(found.Members, stored)
	}
	return found
}

func loadCondition(found *journal.Found) *Condition {
	if found == nil {
		return nil
	}
	condition := &Condition{Verdict: Verdict(found.Verdict), Summary: found.Summary, Members: []Member{}}
	for _, stored := range found.Members {
		m := Member{
			Name: stored.Name, Host: stored.Host, PeerURLs: orEmpty(stored.PeerURLs), Reachable: stored.Reachable,
			State: stored.State, Running: stored.Running, Leader: stored.Leader, Version: stored.Version, Notes: stored.Notes,
		}
		if stored.Disk != nil {
			m.Disk = new(Disk(*stored.Disk))
		}
		condition.Members = append(condition.Members, m)
	}
	return condition
}
