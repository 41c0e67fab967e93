package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/requorum/requorum/cmd/requorum/internal/console"
	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/remote"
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

func timeoutFlag() cli.Flag {
	return &cli.DurationFlag{Name: "timeout", Value: recovery.DefaultTimeout, Usage: "give up on a wait after this `TIME` without progress"}
}

// surveyFlags are those of every command that reads hosts.
func surveyFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, []cli.Flag{outputFlag(), timeoutFlag()}, targetFlags())
}

// changeFlags are those of every command that changes hosts.
func changeFlags(own ...cli.Flag) []cli.Flag {
	return surveyFlags(append(own, switchFlag("dry-run", "show the plan and change nothing"), switchFlag("yes", "do not ask for confirmation", "y"))...)
}

func consentFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "dead", Usage: "`NAMES` of unreachable members whose etcd is stopped and will stay stopped"},
		switchFlag("accept-data-loss", "allow a plan that knowingly gives up data"),
	}
}

// withTarget runs a command's work on the cluster that its flags describe.
func (p *program) withTarget(c *cli.Context, work func(recovery.Target) error) error {
	target := recovery.Target{
		Hosts: commaList(c, "host"), Inventory: c.String("inventory"), Endpoints: commaList(c, "endpoints"),
		CACert: c.String("cacert"), Cert: c.String("cert"), Key: c.String("key"), Kubeconfig: c.String("kubeconfig"),
		Timeout: c.Duration("timeout"), Observe: p.progress.Observe,
	}
	var err error
	if target.User, target.Password, err = p.etcdLogin(c); err != nil {
		return err
	}
	options := remote.SSHOptions{
		Jump: c.String("jump"), Identities: c.StringSlice("identity"), User: c.String("ssh-user"),
		ConfigFile: c.String("ssh-config"), AgentBinary: c.String("agent-binary"), SudoPassword: takeSecret(sudoPasswordVariable),
	}
	if console.Interactive() {
		options.Prompter = p.prompter
	}
	ssh, err := remote.NewSSH(options)
	if err != nil {
		return usageError{err}
	}
	defer ssh.Close()
	target.Connector = ssh
	return work(target)
}

// takeSecret keeps a secret from the programs that this one starts, such as a ProxyCommand.
func takeSecret(variable string) string {
	defer func() { _ = os.Unsetenv(variable) }()
	return os.Getenv(variable)
}

func (p *program) etcdLogin(c *cli.Context) (user, password string, err error) {
	fromEnvironment := takeSecret(etcdPasswordVariable)
	user, password, inline := strings.Cut(c.String("user"), ":")
	switch {
	case user == "" && inline:
		err = usage(c, "--user has no name before its colon")
	case user == "" || inline:
	case fromEnvironment != "":
		password = fromEnvironment
	case console.Interactive():
		password, err = p.prompter.Secret("etcd password for " + user + ":")
	default:
		err = usage(c, "--user needs a password, and there is no terminal to ask on; set %s", etcdPasswordVariable)
	}
	return user, password, err
}

// commandFor spells out a requorum command for the same cluster. It leaves out any password.
func commandFor(c *cli.Context, args ...string) []string {
	words := append([]string{os.Args[0]}, args...) // in an outage it is often ./requorum, and not on the PATH
	for _, flag := range targetFlags() {
		words = append(words, spellOut(c, flag)...)
	}
	return words
}

// spellOut repeats a flag that takes a value, as often as it was given.
func spellOut(c *cli.Context, flag cli.Flag) (words []string) {
	name := flag.Names()[0]
	values := c.StringSlice(name)
	if _, isList := flag.(*cli.StringSliceFlag); !isList && c.IsSet(name) {
		values = []string{c.String(name)}
	}
	for _, value := range values {
		if name == "user" {
			value, _, _ = strings.Cut(value, ":")
		}
		if isFlag(value) {
			words = append(words, "--"+name+"="+value)
		} else {
			words = append(words, "--"+name, value)
		}
	}
	return words
}

// mayAsk refuses at once where a confirmation could never come.
func mayAsk(c *cli.Context) error {
	if c.Bool("yes") || c.Bool("dry-run") || console.Interactive() {
		return nil
	}
	return errNoTerminal
}

// confirm shows what is about to happen, and asks unless --yes has answered.
func (p *program) confirm(c *cli.Context, show func(*console.Page), question string) error {
	spaced := func(page *console.Page) {
		show(page)
		page.Text("")
	}
	spaced(p.out)
	if c.Bool("yes") {
		return nil
	}
	console.Remind(p.out, spaced)
	if agreed, err := p.prompter.Confirm(question); err != nil || !agreed {
		return errors.New("not confirmed, so nothing was changed")
	}
	return nil
}
