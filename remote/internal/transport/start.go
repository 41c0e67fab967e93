package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/crypto/ssh"

	"github.com/requorum/requorum/remote/internal/transport/bootstrap"
	"github.com/requorum/requorum/remote/internal/transport/fault"
	"github.com/requorum/requorum/remote/internal/transport/hostkeys"
	"github.com/requorum/requorum/remote/internal/transport/link"
	"github.com/requorum/requorum/remote/internal/transport/sshconfig"
	"github.com/requorum/requorum/remote/internal/transport/text"
)

// errLoggedIn marks a failure that came after the login.
var errLoggedIn = errors.New("the login succeeded")

func (d *Dialer) dialHost(ctx context.Context, h *sshconfig.Host, passwords bool, progress func(done, total int64)) (io.ReadWriteCloser, error) {
	client, err := d.connector.Connect(ctx, h, passwords)
	if err != nil && h.Skipped != "" && !errors.Is(err, hostkeys.ErrDistrusted) {
		err = fmt.Errorf("%w (the Match block at %s is not supported, and was skipped)", err, h.Skipped)
	}
	if err != nil {
		return nil, err
	}
	opening, cancel := context.WithTimeout(ctx, d.starter.StallTimeout)
	defer cancel()
	unwatch := context.AfterFunc(opening, func() { _ = client.Close() })
	process, err := runBootstrap(client)
	if !unwatch() {
		err = opening.Err()
	}
	if err != nil {
		_ = client.Close()
		return nil, fault.Refused("%s let %s log in but ran no command (%s). Check MaxSessions in sshd_config, and sshd's log",
			h.Alias, h.User, text.OneLine(err.Error()))
	}
	stream, err := d.starter.Start(ctx, process, h.User, h.Alias, progress)
	if err != nil {
		return nil, fault.Mark(errLoggedIn, err)
	}
	return stream, nil
}

func runBootstrap(client *link.Client) (p bootstrap.Process, err error) {
	session, err := client.NewSession()
	if err != nil {
		return p, err
	}
	// These fail only on a session that has started.
	p.Stdin, _ = session.StdinPipe()
	p.Stdout, _ = session.StdoutPipe()
	p.Stderr, _ = session.StderrPipe()
	p.Release = func() { _ = client.Close() }
	p.Wait = func() error {
		err := session.Wait()
		var exit *ssh.ExitError
		switch {
		case err == nil:
			return nil
		case errors.As(err, &exit) && exit.Signal() != "":
			return fmt.Errorf("killed by signal %s", exit.Signal())
		case exit != nil:
			return fmt.Errorf("exit status %d", exit.ExitStatus())
		case client.WentSilent():
			return fmt.Errorf("%w: the host stopped answering keep-alives", bootstrap.ErrCut)
		}
		return bootstrap.ErrCut
	}
	return p, session.Start(bootstrap.Command)
}

// Sudo starts this executable's agent as root on this machine. It uploads nothing.
func (d *Dialer) Sudo(ctx context.Context) (io.ReadWriteCloser, error) {
	process, err := runSudo()
	if err != nil {
		return nil, fault.Refused("cannot start sudo (%w). Run this as root", err)
	}
	stream, err := d.starter.Start(ctx, process, d.profiles[0].account.Name, "localhost", nil)
	if err != nil && ctx.Err() != nil {
		err = interrupted(ctx, "localhost", err)
	}
	return stream, err
}

func runSudo() (p bootstrap.Process, err error) {
	self, err := os.Executable()
	if err != nil {
		return p, err
	}
	cmd := exec.Command("sudo", bootstrap.SudoArgs(self)...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	// In a group of its own the agent outlives Ctrl-C, so a run can stop at a safe
	// point. It keeps the terminal, to which sudo ties a password given earlier.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return p, err
	}
	return bootstrap.Process{
		Stdin: stdin, Stdout: stdout, Stderr: stderr,
		Wait: func() error {
			state, err := cmd.Process.Wait() // cmd.Wait would drop output not yet read
			if err == nil && !state.Success() {
				err = errors.New(state.String())
			}
			return err
		},
		Release: func() {
			_, _, _ = stdin.Close(), stdout.Close(), stderr.Close()
			_ = cmd.Process.Signal(syscall.SIGTERM)
		},
	}, cmd.Start()
}
