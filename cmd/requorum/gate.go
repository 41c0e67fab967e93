package main

import "github.com/urfave/cli/v2"

func (p *program) gateCommand() *cli.Command {
	return &cli.Command{Name: "gate", Usage: "show the scaling gate, or wait for a turn"}
}
