package main

import "github.com/urfave/cli/v2"

func (p *program) snapshotCommand() *cli.Command {
	return &cli.Command{Name: "snapshot", Usage: "save, check, compare and restore backups"}
}
