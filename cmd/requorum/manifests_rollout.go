package main

import (
	"cmp"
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
	options := recovery.RolloutOptions{AcceptDowntime: c.Bool("accept-downtime"), DryRun: c.Bool("dry-run"), Confirm: confirmPlan(p, c, showRolloutPlan)}
	var err error
	if options.RenderOptions, err = renderOptions(c); err == nil {
		err = p.withTargetToChange(c, func(target recovery.Target) (err error) {
			report, err = recovery.Rollout(c.Context, target, options)
			return err
		})
	}
	report.Outcome = cmp.Or(report.Outcome, recovery.NotStarted(err).Outcome)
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
