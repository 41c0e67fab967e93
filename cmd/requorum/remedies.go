package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery"
)

// remedyWording is how the output speaks of one remedy. The zero value suits any remedy.
type remedyWording struct {
	// title completes "The plan is to", with {survivor}, {run} and {backup} filled in.
	title string
	// titleInPlace is the title of a plan that removes and adds no member, if that differs.
	titleInPlace string
	// retried says that a failed run is tried again, rather than resumed.
	retried bool
	// offersUndo says that a failed run names "requorum undo" as the way back.
	offersUndo bool
	// keepsNoData says that a run never sets data aside.
	keepsNoData bool
}

var remedyWordings = map[string]remedyWording{
	"rebuild": {title: "rebuild the cluster from {survivor} (*)", offersUndo: true},
	"restore": {title: "restore {backup}, starting on {survivor} (*)", offersUndo: true},
	"salvage": {title: "salvage the data, and rebuild the cluster on {survivor} (*)", offersUndo: true},
	"renew":   {title: "renew certificates, with no stop of etcd", offersUndo: true, keepsNoData: true},
	"start":   {title: "start the members on their own data, with no restore"},
	"replace": {
		title:        "replace the broken members, with no restore",
		titleInPlace: "correct the serving cluster, with no restore",
	},
	"undo":           {title: "undo run {run}"},
	"member-add":     {title: "add a member", retried: true},
	"member-replace": {title: "replace a member", retried: true},
	"member-remove":  {title: "remove a member", retried: true},
	"rollout":        {keepsNoData: true},
	"endpoints-sync": {keepsNoData: true},
}

func planTitle(report recovery.Report) string {
	wording := remedyWordings[report.Remedy]
	title := cmp.Or(wording.title, "apply the remedy "+report.Remedy)
	changesMembership := func(step recovery.Step) bool {
		return strings.HasPrefix(step.ID, "remove:") || strings.HasPrefix(step.ID, "admit:")
	}
	if !slices.ContainsFunc(report.Steps, changesMembership) {
		title = cmp.Or(wording.titleInPlace, title)
	}
	if report.Resumed {
		title += "; resuming run {run}"
	}
	backup := ""
	if report.Backup != nil {
		backup = describeBackup(*report.Backup)
	}
	return strings.NewReplacer("{survivor}", report.Survivor, "{run}", report.Run, "{backup}", backup).Replace(title)
}
