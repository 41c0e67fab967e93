package main

import "github.com/urfave/cli/v2"

func (p *program) memberCommand() *cli.Command {
	return &cli.Command{Name: "member", Usage: "add, replace or remove one member"}
}
