package recovery

import "github.com/requorum/requorum/recovery/internal/fault"

// Outcome is how a command ended.
type Outcome string

// The outcomes.
const (
	OutcomeRecovered Outcome = "recovered"
	// OutcomeDone ends a change of one member, or of the guard.
	OutcomeDone        Outcome = "done"
	OutcomeUndone      Outcome = "undone"
	OutcomeNothingToDo Outcome = "nothing-to-do"
	// OutcomeRolledOut means that every member that was to change serves with its new configuration.
	OutcomeRolledOut Outcome = "rolled-out"
	// OutcomeSynced means that every API server that was to change has the complete list.
	OutcomeSynced Outcome = "synced"
	// OutcomePlanned ends a dry run whose plan could be carried out.
	OutcomePlanned Outcome = "planned"
	// OutcomeDegraded means that the cluster serves, but members are missing or unfenced. SyncReport says what it means for a sync.
	OutcomeDegraded Outcome = "degraded"
	// OutcomeRefused means that nothing has changed.
	OutcomeRefused Outcome = "refused"
	OutcomeFailed  Outcome = "failed"
)

// NotStarted is the report of a command that err stopped before it had a plan.
func NotStarted(err error) Report {
	report, _ := ended(Report{RunReport: describeRun(nil), Problems: []string{}}, err)
	return report
}

// ended gives a report the outcome that an error calls for.
func ended(report Report, err error) (Report, error) {
	report.Outcome = outcomeOf(err)
	return report, err
}

func outcomeOf(err error) Outcome {
	if fault.IsMarked(err) {
		return OutcomeRefused
	}
	return OutcomeFailed
}
