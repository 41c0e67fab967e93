package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
)

var verdictTones = map[recovery.Verdict]console.Tone{
	recovery.Healthy: console.Good, recovery.Degraded: console.Caution, recovery.Unknown: console.Caution,
}

// statusTones colours the result of a check, the status of an edit, and the verdict on endpoints.
var statusTones = map[string]console.Tone{
	"passed": console.Good, "done": console.Good, "complete": console.Good,
	"skipped": console.Caution, "rolled-back": console.Caution, "unknown": console.Caution,
	"failed": console.Bad, "incomplete": console.Bad,
}

func showCondition(page *console.Page, condition recovery.Condition, survivor string) {
	var rows [][]console.Cell
	for _, m := range condition.Members {
		rows = append(rows, memberRow(m, m.Name == survivor))
	}
	page.Text("")
	page.Table([]string{"MEMBER", "STATE", "HISTORY", "TERM", "INDEX", "REVISION", "SIZE"}, rows)
	for _, m := range condition.Members {
		for _, note := range m.Notes {
			page.Alert(console.Caution, m.Name+": "+note)
		}
	}
	page.Heading(cmp.Or(verdictTones[condition.Verdict], console.Bad), "Verdict: "+string(condition.Verdict))
	page.Detail(condition.Summary)
}

func memberRow(m recovery.Member, survivor bool) []console.Cell {
	name, state := console.Cell{Text: m.Name}, console.Cell{Text: m.State, Tone: console.Bad}
	if survivor {
		name = console.Cell{Text: m.Name + " *", Tone: console.Good}
	}
	switch m.State {
	case "healthy":
		state.Tone = console.Good
	case "no-quorum", "stopped", "fenced", "learner", "could-not-ask", "outside-unit":
		state.Tone = console.Caution
	}
	evidence := slices.Repeat([]string{console.Blank}, 5)
	if d := m.Disk; d != nil {
		evidence = []string{
			fmt.Sprint(d.History), fmt.Sprint(d.Term), fmt.Sprint(d.Index), fmt.Sprint(d.Revision), console.Bytes(d.Bytes),
		}
	}
	return append([]console.Cell{name, state}, console.Cells(evidence...)...)
}

func showPlan(page *console.Page, report recovery.Report) {
	showCondition(page, *report.Before, report.Survivor)
	if len(report.Steps) == 0 {
		return
	}
	page.Heading(console.Plain, "Plan: "+planTitle(report))
	for i, step := range report.Steps {
		if step.Status == "pending" {
			page.Item(console.Plain, fmt.Sprintf("  %2d. ", i+1), step.Text)
		}
	}
	showLosses(page, report.RunReport)
	page.List(console.Caution, "Left out", missing(report.RunReport))
	page.Warnings(report.Warnings)
}

const givenUp = "Data that is given up (set aside, not deleted)"

// showRefusedPlan leaves out the steps, which will not run and would push the reasons off the screen.
func showRefusedPlan(page *console.Page, report recovery.Report) {
	showCondition(page, *report.Before, report.Survivor)
	if len(report.Steps) > 0 {
		page.Heading(console.Plain, "The plan would be: "+planTitle(report))
	}
	showLosses(page, report.RunReport)
}

func showLosses(page *console.Page, run recovery.RunReport) {
	if run.Salvage != nil {
		showAccount(page, *run.Salvage)
	}
	page.List(console.Bad, givenUp, run.Losses)
}

// question repeats what matters most, as the top of a plan may have scrolled away.
func question(report recovery.Report) string {
	summary := strings.Replace(planTitle(report), " (*)", "", 1)
	if len(report.Losses) > 0 {
		summary += ", giving up data"
	}
	return "The plan is to " + summary + ".\nCarry out this plan?"
}

func showResult(page *console.Page, run recovery.RunReport) {
	const revisions = "The revision went from %d to %d, so every watcher must list again."
	if r := run.Restored; r != nil && run.Salvage != nil {
		showLosses(page, run)
		page.Detailf(revisions, r.SourceRevision, r.Revision)
	} else if r != nil && run.Backup != nil {
		page.Heading(console.Plain, "Restored from "+describeBackup(*run.Backup))
		page.Detailf("Keys: %s. "+revisions, console.Count(r.Keys), r.SourceRevision, r.Revision)
	} else if r != nil {
		page.Heading(console.Plain, "Restored from "+run.Survivor)
		page.Detailf("Keys: %s. Entries that only its log had: %s (%s past its commit index).",
			console.Count(r.Keys), console.Count(r.EntriesReplayed), console.Count(r.EntriesUncommitted))
		page.Detailf(revisions, r.SourceRevision, r.Revision)
	}
	if len(run.Verification) > 0 {
		page.Heading(console.Plain, "Checks")
	}
	for _, check := range run.Verification {
		page.Item(statusTones[check.Result], fmt.Sprintf("  %-8s", check.Result), check.Name+": "+check.Detail)
	}
	showKept(page, run.Kept)
	page.List(console.Caution, "Missing", missing(run))
	page.Warnings(run.Warnings)
}

func describeBackup(b recovery.RestoredBackup) string {
	if b.Taken.IsZero() {
		return b.Name
	}
	return b.Name + ", of " + b.Taken.UTC().Format("2006-01-02 15:04 UTC")
}

func showKept(page *console.Page, kept []recovery.Kept) {
	if len(kept) > 0 {
		page.Heading(console.Plain, "Set aside until \"requorum runs clean\"")
	}
	for _, k := range kept {
		page.Detailf("%s, %s:\n  %s", k.Name, console.Bytes(k.Bytes), strings.Join(k.Paths, "\n  "))
	}
}

func missing(run recovery.RunReport) (lines []string) {
	for _, m := range run.Missing {
		lines = append(lines, m.Name+": "+m.Reason)
	}
	return lines
}
