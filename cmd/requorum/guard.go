package main

import "github.com/urfave/cli/v2"

func (p *program) guardCommand() *cli.Command {
	return &cli.Command{Name: "guard", Usage: "keep maintenance from taking quorum away"}
}
