package main

import (
	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

func (p *program) recoverCommand() *cli.Command {
	return &cli.Command{
		Name:  "recover",
		Usage: "diagnose, show the plan, ask, carry it out, and verify",
		Description: "Picks the least destructive remedy that works: replace a broken minority, " +
			"start a stopped majority, or rebuild from the best survivor. Old data is set " +
			"aside, never deleted. Running it again resumes; \"requorum undo\" goes back.",
		Flags: changeFlags(append(consentFlags(),
			&cli.StringFlag{Name: "survivor", Usage: "rebuild from the disk of member `NAME`; by default, from the one with the newest log"},
			switchFlag("single-node", "rebuild a cluster of one member, and add no others"),
		)...),
		Before: noArguments,
		Action: func(c *cli.Context) error {
			return p.change(c, func(target recovery.Target, consent recovery.Consent) (recovery.Report, error) {
				return recovery.Recover(c.Context, target, recovery.RecoverOptions{Consent: consent, Survivor: c.String("survivor"), SingleNode: c.Bool("single-node")})
			})
		},
	}
}
