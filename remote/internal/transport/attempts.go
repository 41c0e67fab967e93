package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/requorum/requorum/remote/internal/transport/bootstrap"
	"github.com/requorum/requorum/remote/internal/transport/fault"
	"github.com/requorum/requorum/remote/internal/transport/hostkeys"
	"github.com/requorum/requorum/remote/internal/transport/link"
	"github.com/requorum/requorum/remote/internal/transport/sshconfig"
)

// attempt is the outcome of dialling with one profile.
type attempt struct {
	host *sshconfig.Host
	err  error
}

// dialProfiles tries the one profile or, under sudo, both: first with keys, so
// that nobody is asked for root's password while a key of their own would do.
func (d *Dialer) dialProfiles(ctx context.Context, dest, like string, progress func(done, total int64)) (io.ReadWriteCloser, error) {
	if len(d.profiles) == 1 {
		h, err := d.resolve(0, dest, like)
		if err != nil {
			return nil, err
		}
		return d.dialHost(ctx, h, true, progress)
	}
	var attempts [2]attempt
	for i := range attempts {
		attempts[i].host, attempts[i].err = d.resolve(i, dest, like)
	}
	first := int(d.preferred.Load())
	for step, i := range []int{first, 1 - first, 1, 0} {
		a, other, passwords := &attempts[i], attempts[1-i], step >= 2
		if a.host == nil || passwords && (!errors.Is(a.err, link.ErrWantsPassword) || !d.terminal.Present()) {
			continue
		}
		if errors.Is(other.err, ErrUnreachable) && other.host.Path() == a.host.Path() {
			a.err = other.err
			continue
		}
		stream, err := d.dialHost(ctx, a.host, passwords, progress)
		if err == nil {
			d.preferred.Store(int32(i))
			return stream, nil
		}
		if ctx.Err() != nil || errors.Is(err, hostkeys.ErrDistrusted) || errors.Is(err, errLoggedIn) && !errors.Is(err, bootstrap.ErrNoRoot) {
			return nil, err
		}
		a.err = err
	}
	err := attempts[1].err
	if weight(attempts[0]) > weight(attempts[1]) {
		err = attempts[0].err
	}
	if errors.Is(err, link.ErrLogin) && os.Getenv("SSH_AUTH_SOCK") == "" {
		err = fmt.Errorf("%w; sudo hides your agent, so run this without sudo", err)
	}
	return nil, err
}

// weight ranks failures by how much they say about the host. Silence on the direct
// way says least, since the other user may know a route to it.
func weight(a attempt) int {
	switch {
	case errors.Is(a.err, ErrRefused) && !errors.Is(a.err, link.ErrRoute):
		return 3
	case !errors.Is(a.err, ErrUnreachable):
		return 1
	case a.host.Via != nil || a.host.ProxyCommand != "":
		return 2
	}
	return 0
}

// interrupted reports a dial whose context ended. One that ran out of time keeps
// the kind that it had earned; one that was cancelled proves nothing.
func interrupted(ctx context.Context, dest string, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return fmt.Errorf("connecting to %s: %w", dest, ctx.Err())
	}
	return fault.Mark(ctx.Err(), err)
}
