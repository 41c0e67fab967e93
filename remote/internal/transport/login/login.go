// Package login proves to an SSH server who the user is.
package login

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/requorum/requorum/remote/internal/transport/fault"
	"github.com/requorum/requorum/remote/internal/transport/prompt"
	"github.com/requorum/requorum/remote/internal/transport/sshconfig"
	"github.com/requorum/requorum/remote/internal/transport/text"
)

// ErrExhausted ends a handshake when there is nothing left to try.
var ErrExhausted = errors.New("no way to log in is left")

// Keyring holds what the logins of one run share.
type Keyring struct {
	terminal   *prompt.Terminal
	identities []string
	accepted   sync.Map // the ids of keys that some server took

	mu        sync.Mutex
	files     map[string]*keyFile
	passwords map[string]string // by user and host: one is never shown to another host
}

// NewKeyring checks the key files that the user named.
func NewKeyring(identities []string, terminal *prompt.Terminal) (*Keyring, error) {
	r := &Keyring{terminal: terminal, identities: identities, files: map[string]*keyFile{}, passwords: map[string]string{}}
	for _, path := range identities {
		if _, err := r.keyFile(path); err != nil {
			return nil, fault.BadOption("--identity: %w. Name an OpenSSH or PEM private key", err)
		}
	}
	return r, nil
}

// Pause stops a handshake's clock until resume is called.
type Pause func() (resume func())

// Login is the attempt to log in to one host. It can span several connections,
// since a server hangs up after MaxAuthTries failures.
type Login struct {
	ring           *Keyring
	host           *sshconfig.Host
	allowPasswords bool

	gathered bool
	agent    net.Conn
	unwatch  func() bool
	offers   []offer

	shown    int
	last     ssh.PublicKey
	typed    string // the password last sent
	rounds   int    // of password and keyboard-interactive
	methods  []string
	problems []string
}

// Begin starts a login. The caller must Close it.
func (r *Keyring) Begin(h *sshconfig.Host, allowPasswords bool) *Login {
	return &Login{ring: r, host: h, allowPasswords: allowPasswords && r.terminal.Present()}
}

// Close lets go of the agent.
func (l *Login) Close() {
	if l.agent != nil {
		l.unwatch()
		_ = l.agent.Close()
	}
}

func (l *Login) note(err error) {
	if problem := text.OneLine(err.Error()); !slices.Contains(l.problems, problem) {
		l.problems = append(l.problems, problem)
	}
}

// Callback picks each next attempt on one connection.
func (l *Login) Callback(ctx context.Context, pause Pause) ssh.ClientAuthCallback {
	return func(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
		defer pause()()
		l.methods = state.AllowedMethods
		if !l.gathered {
			l.gathered, l.offers = true, l.gather(ctx)
		}
		for len(l.offers) > 0 && slices.Contains(l.methods, "publickey") {
			o := l.offers[0]
			l.offers = l.offers[1:]
			if o.public == nil {
				signer, err := o.file.unlock(ctx, l.ring.terminal)
				if err != nil {
					l.note(err)
					continue
				}
				o.public = signer.PublicKey()
			}
			l.shown++
			return ssh.PublicKeys(l.signer(ctx, o, pause)), nil
		}
		if !l.canAsk() {
			return nil, ErrExhausted
		}
		return l.passwordMethod(ctx, state, pause), nil
	}
}

func (l *Login) signer(ctx context.Context, o offer, pause Pause) ssh.Signer {
	return lazySigner{o.public, func(rand io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
		defer pause()()
		signer := o.agent
		if signer != nil {
			_ = l.agent.SetDeadline(time.Now().Add(agentSignTimeout))
		} else {
			signer, err = o.file.unlock(ctx, l.ring.terminal)
		}
		if err == nil {
			signature, err = signWith(signer, rand, data, algorithm)
		}
		if err != nil {
			l.note(err)
			return nil, err
		}
		l.last = o.public
		return signature, nil
	}}
}

// Succeeded remembers what worked, for later logins.
func (l *Login) Succeeded() {
	if l.last != nil {
		l.ring.accepted.Store(id(l.last), true)
	}
	if l.typed != "" {
		l.ring.mu.Lock()
		defer l.ring.mu.Unlock()
		l.ring.passwords[l.account()] = l.typed
	}
}

// Started reports whether the server got as far as asking for credentials.
func (l *Login) Started() bool { return l.gathered }

// HasMore reports whether another connection would have something new to try.
func (l *Login) HasMore() bool {
	return len(l.offers) > 0 && slices.Contains(l.methods, "publickey") || l.canAsk()
}

// TakesPasswords reports whether the server offered to ask for a password or a code.
func (l *Login) TakesPasswords() bool {
	return slices.Contains(l.methods, "password") || slices.Contains(l.methods, "keyboard-interactive")
}

// Summary says what was tried, and what could not be.
func (l *Login) Summary() string {
	parts := []string{fmt.Sprintf("keys offered: %d", l.shown)}
	if l.host.AgentSocket == "" {
		parts = append(parts, "no SSH agent")
	}
	if l.TakesPasswords() && !l.ring.terminal.Present() {
		parts = append(parts, "no terminal to ask for a password on")
	} else if l.typed != "" {
		parts = append(parts, "wrong password")
	}
	if !slices.Contains(l.methods, "publickey") {
		parts = append(parts, "it accepts only "+text.OneLine(strings.Join(l.methods, ", ")))
	}
	return strings.Join(append(parts, l.problems...), "; ")
}
