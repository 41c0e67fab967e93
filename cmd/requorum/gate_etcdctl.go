package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/requorum/requorum/recovery"
	"github.com/urfave/cli/v2"
)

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

func (p *program) etcdctlTarget(c *cli.Context) (target recovery.Target, err error) {
	setting := func(flag string) string { return cmp.Or(c.String(flag), os.Getenv("ETCDCTL_"+strings.ToUpper(flag))) }
	target = recovery.Target{
		Endpoints: listOrVariable(c, "endpoints", "ETCDCTL_ENDPOINTS"),
		CACert:    setting("cacert"), Cert: setting("cert"), Key: setting("key"), Observe: p.progress.Observe,
	}
	user, password := setting("user"), takeSecret("ETCDCTL_PASSWORD")
	if user != "" && password != "" && !strings.Contains(user, ":") && os.Getenv(etcdPasswordVariable) == "" {
		user += ":" + password
	}
	if err = c.Set("user", user); err == nil {
		target.User, target.Password, err = p.etcdLogin(c)
	}
	return target, err
}

func listOrVariable(c *cli.Context, flag, variable string) []string {
	if c.IsSet(flag) {
		return commaList(c, flag)
	}
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' || r == ' ' })
}
