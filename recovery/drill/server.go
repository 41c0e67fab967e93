package drill

import (
	"io"
	"os"
	"os/exec"

	"go.etcd.io/etcd/server/v3/embed"
)

// ServerCommand is the argument with which Run starts this executable as an etcd server.
// The program must then call Serve with the argument that follows.
const ServerCommand = "drill-server"

// Serve runs a real etcd server until its parent goes away, which closes its standard input.
func Serve(configFile string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // a start without quorum never returns, so there is no gentler way
	}()
	config, err := embed.ConfigFromFile(configFile)
	if err != nil {
		return err
	}
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	select {
	case err := <-server.Err():
		return err
	case <-server.Server.StopNotify():
		return nil
	}
}

func launcher(executable string) func(string) *exec.Cmd {
	return func(configFile string) *exec.Cmd {
		cmd := exec.Command(executable, ServerCommand, configFile)
		cmd.Env = []string{} // no ETCD_* or proxy variable may reach it
		return cmd
	}
}
