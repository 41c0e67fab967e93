package main

import (
	"errors"
	"strings"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

type changeDocument struct {
	recovery.Report
	Next  string `json:"next,omitempty"`
	Error string `json:"error,omitempty"`
}

// change is what recover and undo share: plan, question, report, and the ways on.
func (p *program) change(c *cli.Context, work func(recovery.Target, recovery.Consent) (recovery.Report, error)) error {
	report, shown := recovery.Report{}, false
	consent := recovery.Consent{
		Dead: commaList(c, "dead"), AcceptDataLoss: c.Bool("accept-data-loss"), DryRun: c.Bool("dry-run"),
		Confirm: func(plan recovery.Report) error {
			shown = true
			return p.confirm(c, func(page *console.Page) { showPlan(page, plan) }, "Carry out this plan?")
		},
	}
	err := p.withTarget(c, func(target recovery.Target) (err error) {
		if err = mayAsk(c); err == nil {
			report, err = work(target, consent)
		}
		return explainInterruption(c.Context, err)
	})
	if report.Outcome == "" {
		report = recovery.NotStarted(err)
	}
	if !shown && report.Before != nil {
		showPlan(p.out, report)
	}
	document := changeDocument{Report: report, Error: errorText(err)}
	if next := p.conclude(c, report, err); next != nil {
		document.Next = console.CommandLine(next)
	}
	writeJSON(p, document)
	return err
}

// conclude says how it ended, and returns the command to run next, if there is one.
func (p *program) conclude(c *cli.Context, report recovery.Report, err error) (next []string) {
	switch report.Outcome {
	case recovery.OutcomePlanned:
		p.out.Heading(console.Plain, "This was a dry run. Nothing was changed.")
	case recovery.OutcomeNothingToDo:
		p.out.Heading(console.Good, "Nothing to do.")
	case recovery.OutcomeRecovered:
		showResult(p.out, report.RunReport)
		p.out.Heading(console.Good, "Recovered and verified.")
		if len(report.Missing) > 0 {
			next = append(commandFor(c, "recover"), "--host", strings.Join(missingHosts(report), ","))
			p.out.Text("To add the other hosts later:")
			p.out.Command(next)
		}
	case recovery.OutcomeUndone:
		showResult(p.out, report.RunReport)
		p.out.Heading(console.Good, "Undone. The hosts are as they were before run "+report.Run+".")
	case recovery.OutcomeDegraded:
		p.exit, next = exitDegraded, commandFor(c, "recover")
		showResult(p.out, report.RunReport)
		p.out.Heading(console.Caution, "Serving, but members are missing.")
		p.out.Text("When a missing host is reachable and has its etcd configuration, this adds it:")
		p.out.Command(next)
	case recovery.OutcomeRefused:
		p.explained = len(report.Problems) > 0
		showList(p.errOut, console.Bad, "Refused. Nothing was changed.", report.Problems)
	case recovery.OutcomeFailed:
		return p.showWaysOn(c, report, err)
	}
	return next
}

func missingHosts(report recovery.Report) (hosts []string) {
	for _, missing := range report.Missing {
		host := missing.Name
		for _, m := range report.Before.Members {
			if m.Name == missing.Name && m.Host != "" {
				host = m.Host
			}
		}
		hosts = append(hosts, host)
	}
	return hosts
}

func (p *program) showWaysOn(c *cli.Context, report recovery.Report, err error) []string {
	if report.Run == "" {
		return nil
	}
	p.explained = true
	showResult(p.out, report.RunReport)
	if errors.Is(err, errInterrupted) {
		p.errOut.Heading(console.Caution, "Interrupted at a safe point.")
	} else {
		p.errOut.Heading(console.Bad, "Failed.")
		p.errOut.Item(console.Plain, "  ", err.Error())
	}
	again := append(commandFor(c, c.Command.Name), repeatedChoices(c)...)
	if report.State == "aborted" {
		p.errOut.Heading(console.Plain, "No data was moved, and the hosts are as they were. To plan again:")
		p.errOut.Command(again)
		return again
	}
	p.errOut.Heading(console.Plain, "To resume, from any machine:")
	p.errOut.Command(again)
	if report.Remedy == "rebuild" {
		p.errOut.Heading(console.Plain, "To go back:")
		p.errOut.Command(commandFor(c, "undo"))
	}
	return again
}

// repeatedChoices are the operator's own decisions, which a second attempt needs again.
func repeatedChoices(c *cli.Context) (words []string) {
	if dead := commaList(c, "dead"); dead != nil {
		words = append(words, "--dead", strings.Join(dead, ","))
	}
	if survivor := c.String("survivor"); survivor != "" {
		words = append(words, "--survivor", survivor)
	}
	if c.IsSet("timeout") {
		words = append(words, "--timeout", c.Duration("timeout").String())
	}
	for _, name := range []string{"accept-data-loss", "single-node"} {
		if c.Bool(name) {
			words = append(words, "--"+name)
		}
	}
	return words
}
