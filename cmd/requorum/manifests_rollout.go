package main

import (
	"errors"
	"strings"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

type rolloutDocument struct {
	recovery.RolloutReport
	Error string `json:"error,omitempty"`
}

func (p *program) rollout(c *cli.Context) error {
	report := recovery.RolloutReport{Members: []recovery.Manifest{}, Warnings: []string{}, Problems: []string{}}
	options := recovery.RolloutOptions{AcceptDowntime: c.Bool("accept-downtime"), DryRun: c.Bool("dry-run")}
	options.Confirm = func(plan recovery.RolloutReport) error {
		return p.confirm(c, func(page *console.Page) { showRolloutPlan(page, plan) }, "Carry out this plan?")
	}
	var err error
	if options.RenderOptions, err = renderOptions(c); err == nil {
		err = p.withTarget(c, func(target recovery.Target) (err error) {
			if err = mayAsk(c); err == nil {
				report, err = recovery.Rollout(c.Context, target, options)
			}
			return explainInterruption(c.Context, err)
		})
	}
	if report.Outcome == "" {
		report.Outcome = recovery.NotStarted(err).Outcome
	}
	switch {
	case report.Outcome == recovery.OutcomePlanned:
		showRolloutPlan(p.out, report)
	case report.Outcome != recovery.OutcomeRefused && report.Run != "":
		var rows [][]console.Cell
		for _, m := range report.Members {
			rows = append(rows, []console.Cell{{Text: m.Name}, editStatus(m.Status)})
		}
		p.out.Text("")
		p.out.Table([]string{"MEMBER", "STATUS"}, rows)
	}
	p.concludeEdit(report.Outcome, report.Run, report.Problems, err)
	writeJSON(p, rolloutDocument{report, errorText(err)})
	return err
}

func showRolloutPlan(page *console.Page, plan recovery.RolloutReport) {
	showDiffs(page, plan.Members)
	var names []string
	for _, m := range plan.Members {
		if m.Status == "pending" {
			names = append(names, m.Name)
		}
	}
	if plan.RollbackOnly {
		page.Heading(console.Plain, "Plan: there is no quorum, so roll back "+strings.Join(names, ", "))
	} else {
		page.Heading(console.Plain, "Plan: rewrite and restart "+strings.Join(names, ", then "))
	}
	showList(page, console.Caution, "Warnings", plan.Warnings)
}

func editStatus(status string) console.Cell {
	return console.Cell{Text: status, Tone: map[string]console.Tone{"done": console.Good, "rolled-back": console.Caution, "failed": console.Bad}[status]}
}

// concludeEdit says how a rollout or a sync ended.
func (p *program) concludeEdit(outcome recovery.Outcome, run string, problems []string, err error) {
	switch outcome {
	case recovery.OutcomePlanned:
		p.out.Heading(console.Plain, "This was a dry run. Nothing was changed.")
	case recovery.OutcomeNothingToDo:
		p.out.Heading(console.Good, "Nothing to do.")
	case recovery.OutcomeRolledOut, recovery.OutcomeSynced:
		p.out.Heading(console.Good, "Done.")
		p.out.Text("Each host keeps its old files in /var/lib/requorum/edits/" + run + ".")
	case recovery.OutcomeDegraded:
		p.exit = exitDegraded
		p.out.Heading(console.Caution, "The lists that could be read are complete. Run this again when the others can be.")
	case recovery.OutcomeRefused:
		p.explained = len(problems) > 0
		showList(p.errOut, console.Bad, "Refused. Nothing was changed.", problems)
	case recovery.OutcomeFailed:
		if p.explained = run != ""; !p.explained {
			return
		}
		if errors.Is(err, errInterrupted) {
			p.errOut.Heading(console.Caution, "Interrupted.")
		} else {
			p.errOut.Heading(console.Bad, "Failed.")
			p.errOut.Item(console.Plain, "  ", err.Error())
		}
		p.errOut.Heading(console.Plain, "The same command goes on from here, from any machine.")
	}
}
