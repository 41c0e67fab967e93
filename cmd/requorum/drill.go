package main

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/recovery/drill"
	"github.com/urfave/cli/v2"
)

type drillDocument struct {
	drill.Report
	Error string `json:"error,omitempty"`
}

func (p *program) drillCommand() *cli.Command {
	return &cli.Command{
		Name:  "drill",
		Usage: "break and recover a throwaway cluster on this machine",
		Description: "Starts three real etcd servers on loopback, kills them under load, destroys " +
			"two disks, recovers, and checks every acknowledged write. It needs no root " +
			"and nothing installed, and touches only a temporary directory.",
		Flags:  []cli.Flag{outputFlag(), timeoutFlag()},
		Before: noArguments,
		Action: p.drill,
	}
}

func (p *program) drill(c *cli.Context) error {
	p.errOut.Text("This is a drill, on a throwaway cluster in a temporary directory.")
	p.errOut.Text("")
	report, err := drill.Run(c.Context, drill.Options{
		Timeout: c.Duration("timeout"), Observe: p.progress.Observe,
		ShowPlan: func(plan recovery.Report) {
			showPlan(p.out, plan)
			p.out.Text("")
		},
	})
	if err == nil {
		result := report.Recovery.RunReport
		result.Kept = nil // it has gone with the temporary directory
		showResult(p.out, result)
		p.out.Heading(console.Good, fmt.Sprintf("The drill passed: recovered in %.1fs, with all %s acknowledged writes.", report.RecoverySeconds, humanize.Comma(int64(report.Acknowledged))))
	}
	writeJSON(p, drillDocument{report, errorText(err)})
	return err
}
