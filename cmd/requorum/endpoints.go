package main

import "github.com/urfave/cli/v2"

func (p *program) endpointsCommand() *cli.Command {
	return &cli.Command{Name: "endpoints", Usage: "check or complete the API servers' lists of etcd endpoints"}
}
