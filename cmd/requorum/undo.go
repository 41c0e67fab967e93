package main

import (
	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

func (p *program) undoCommand() *cli.Command {
	return &cli.Command{
		Name:  "undo",
		Usage: "put every host back as it was before the last recover",
		Description: "Stops every member, returns the old data and configuration, and leaves etcd " +
			"running or stopped as it was found. What was written since is set aside.",
		Flags:  changeFlags(consentFlags()...),
		Before: noArguments,
		Action: func(c *cli.Context) error {
			return p.change(c, func(target recovery.Target, consent recovery.Consent) (recovery.Report, error) {
				return recovery.Undo(c.Context, target, consent)
			})
		},
	}
}
