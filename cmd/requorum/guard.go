package main

import (
	"cmp"
	"fmt"
	"net"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

type guardCheckDocument struct {
	recovery.GuardCheckReport
	Error string `json:"error,omitempty"`
}

func (p *program) guardCommand() *cli.Command {
	return &cli.Command{
		Name:  "guard",
		Usage: "keep maintenance from taking quorum away",
		Subcommands: []*cli.Command{{
			Name:      "check",
			Usage:     "say whether quorum would outlast the loss of a member",
			ArgsUsage: "[MEMBER]",
			Description: "Reads through every voter. Exits 0 for yes, 5 for no, and 1 if it could not tell. MEMBER is a name or " +
				"an ID; without it, any one voter is meant. With --endpoints and no --host, it needs no SSH.",
			Flags: surveyFlags(),
			Action: func(c *cli.Context) error {
				if c.NArg() > 1 || c.NArg() == 1 && c.Args().First() == "" {
					return usage(c, "name one member, or none")
				}
				return p.withTarget(c, func(target recovery.Target) error { return p.guardCheck(c, target) })
			},
		}, {
			Name:  "serve",
			Usage: "answer /readyz, /quorumz and /metrics",
			Description: "/readyz passes while this guard's own member serves, and /quorumz while the cluster " +
				"could lose one more voter. It runs until it is stopped, and reads rotated certificates.",
			Flags: append([]cli.Flag{
				guardListenFlag(),
				&cli.StringSliceFlag{Name: "endpoints", Usage: "client `URLS`; the first is this guard's own member, and the others are found from it"},
			}, etcdctlLoginFlags()...),
			Before: noArguments,
			Action: p.guardServe,
		}, p.guardInstallCommand(), p.guardScaleCommand()},
	}
}

func guardListenFlag() cli.Flag {
	return &cli.StringFlag{Name: "listen", Usage: "the `ADDRESS` to serve on; by default, " + recovery.DefaultGuardAddress}
}

func (p *program) guardCheck(c *cli.Context, target recovery.Target) error {
	report, err := recovery.GuardCheck(c.Context, target, c.Args().First())
	if err == nil && !report.Safe {
		p.exit = exitNo
	}
	writeJSON(p, guardCheckDocument{report, errorText(explainInterruption(c.Context, err))})
	if err != nil {
		return err
	}
	if whom := cmp.Or(c.Args().First(), "a member"); report.Safe {
		p.out.Heading(console.Good, "The cluster can lose "+whom+".")
	} else {
		p.out.Heading(console.Bad, "The cluster cannot lose "+whom+".")
	}
	p.out.Item(console.Plain, "  ", report.Reason)
	for _, voter := range report.Voters {
		if !voter.Serving {
			p.out.Item(console.Caution, "  - ", cmp.Or(voter.Name, voter.ID)+": "+voter.Problem)
		}
	}
	return nil
}

func (p *program) guardServe(c *cli.Context) error {
	target, err := p.etcdctlTarget(c)
	if err != nil {
		return err
	}
	return recovery.GuardServe(c.Context, target, recovery.GuardServeOptions{
		Listen:    c.String("listen"),
		Listening: func(address net.Addr) { p.errOut.Text(fmt.Sprintf("Listening on http://%s", address)) },
		Changed:   p.errOut.Text,
	})
}
