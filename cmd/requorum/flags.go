package main

import (
	"slices"

	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

const (
	jsonFlag = "json"

	sudoPasswordVariable = "REQUORUM_SUDO_PASSWORD"
	etcdPasswordVariable = "REQUORUM_ETCD_PASSWORD"
)

func targetFlags() []cli.Flag {
	const hosts, etcd = "Hosts", "Credentials, found on the hosts by default"
	return []cli.Flag{
		&cli.StringSliceFlag{Category: hosts, Name: "host", Aliases: []string{"H"}, Usage: "an etcd `HOST`, as [user@]host[:port]; one is enough, as the others are found from it; with none, this machine"},
		&cli.StringFlag{Category: hosts, Name: "inventory", Usage: "a YAML `FILE` of hosts, for what cannot be discovered"},
		&cli.StringFlag{Category: hosts, Name: "jump", Aliases: []string{"J"}, Usage: "reach the hosts through these `HOSTS`, as ssh -J does"},
		&cli.StringSliceFlag{Category: hosts, Name: "identity", Aliases: []string{"i"}, Usage: "an SSH private key `FILE`"},
		&cli.StringFlag{Category: hosts, Name: "ssh-user", Usage: "log in as `USER`; a password for sudo is asked for, or read from " + sudoPasswordVariable},
		&cli.StringFlag{Category: hosts, Name: "ssh-config", Usage: "read this `FILE` instead of ~/.ssh/config"},
		&cli.StringFlag{Category: hosts, Name: "agent-binary", Usage: "the requorum `FILE` for hosts of another OS or architecture"},
		&cli.StringSliceFlag{Category: etcd, Name: "endpoints", Usage: "etcd's client `URLS`, for members whose hosts cannot be read"},
		&cli.StringFlag{Category: etcd, Name: "cacert", Usage: "the CA `FILE` that signed etcd's server certificates"},
		&cli.StringFlag{Category: etcd, Name: "cert", Usage: "a client certificate `FILE` for etcd"},
		&cli.StringFlag{Category: etcd, Name: "key", Usage: "that certificate's key `FILE`"},
		&cli.StringFlag{Category: etcd, Name: "user", Usage: "an etcd `USER` with the root role; the password is asked for, or read from " + etcdPasswordVariable},
		&cli.StringFlag{Category: etcd, Name: "kubeconfig", Usage: "an administrator's kubeconfig `FILE`"},
	}
}

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}

func outputFlag() cli.Flag { return switchFlag(jsonFlag, "write one JSON document to stdout") }

func yesFlag() cli.Flag { return switchFlag("yes", "do not ask for confirmation", "y") }

func timeoutFlag() cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Value: recovery.DefaultTimeout, Usage: "give up on a wait after this `TIME` without progress"}
}

// surveyFlags are those of every command that reads hosts.
func surveyFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, []cli.Flag{outputFlag(), timeoutFlag()}, targetFlags())
}

// changeFlags are those of every command that changes hosts.
func changeFlags(own ...cli.Flag) []cli.Flag {
	return surveyFlags(append(own, switchFlag("dry-run", "show the plan and change nothing"), yesFlag())...)
}

func consentFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "dead", Usage: "`NAMES` of unreachable members whose etcd is stopped and will stay stopped"},
		switchFlag("accept-data-loss", "allow a plan that knowingly gives up data"),
	}
}

// etcdctlLoginFlags are for the commands that run beside a member, and never read a host.
func etcdctlLoginFlags() []cli.Flag {
	const login = "Credentials; ETCDCTL_* variables apply, as in etcdctl"
	return []cli.Flag{
		&cli.StringFlag{Category: login, Name: "cacert", Usage: "the CA `FILE` that signed etcd's server certificates"},
		&cli.StringFlag{Category: login, Name: "cert", Usage: "a client certificate `FILE`"},
		&cli.StringFlag{Category: login, Name: "key", Usage: "that certificate's key `FILE`"},
		&cli.StringFlag{Category: login, Name: "user", Usage: "an etcd `USER`; the password is read from " + etcdPasswordVariable + " or ETCDCTL_PASSWORD"},
	}
}

func authorityFlags() []cli.Flag {
	const category = "Certificates for blank hosts, signed on a host that has the CA's key by default"
	return []cli.Flag{
		&cli.StringFlag{Category: category, Name: "ca-cert", Usage: "the certificate `FILE` of an external CA"},
		&cli.StringFlag{Category: category, Name: "ca-key", Usage: "its key `FILE`, which stays on this machine"},
	}
}

func authority(c *cli.Context) recovery.Authority {
	return recovery.Authority{CACert: c.String("ca-cert"), CAKey: c.String("ca-key")}
}
