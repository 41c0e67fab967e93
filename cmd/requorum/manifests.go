package main

import "github.com/urfave/cli/v2"

func (p *program) manifestsCommand() *cli.Command {
	return &cli.Command{Name: "manifests", Usage: "show, render or roll out etcd's configuration"}
}
