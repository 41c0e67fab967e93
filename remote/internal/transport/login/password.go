package login

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/requorum/requorum/remote/internal/transport/prompt"
	"github.com/requorum/requorum/remote/internal/transport/text"
)

const maxQuestions = 16 // in one keyboard-interactive exchange

var errNoAnswer = errors.New("no password was given")

func (l *Login) account() string { return l.host.User + "@" + l.host.Path() }

func (l *Login) canAsk() bool { return l.allowPasswords && l.rounds < maxAnswers && l.TakesPasswords() }

func (l *Login) passwordMethod(ctx context.Context, state *ssh.ClientAuthContext, pause Pause) ssh.AuthMethod {
	// Some servers list keyboard-interactive and then ask nothing, so after one
	// failure the plain method gets its turn.
	interactive := slices.Contains(l.methods, "keyboard-interactive") &&
		(!slices.Contains(l.methods, "password") || !slices.Contains(state.TriedMethods, "keyboard-interactive"))
	l.rounds++
	who := l.host.User + "@" + l.host.Alias
	if !interactive {
		return ssh.PasswordCallback(func() (string, error) {
			defer pause()()
			return l.ask(ctx, fmt.Sprintf("Password for %s: ", who), true)
		})
	}
	asked := 0
	return ssh.KeyboardInteractive(func(_, instruction string, questions []string, _ []bool) ([]string, error) {
		if asked += max(1, len(questions)); asked > maxQuestions {
			return nil, errors.New("the server asks too many questions")
		}
		defer pause()()
		answers := make([]string, len(questions))
		for i, question := range questions {
			isPassword := strings.EqualFold(strings.TrimSpace(question), "password:")
			var err error
			answers[i], err = l.ask(ctx, fmt.Sprintf("(%s) %.1000s ", who, text.OneLine(instruction+"\n"+question)), isPassword)
			if err != nil {
				return nil, err
			}
		}
		return answers, nil
	})
}

// ask gets one answer. A password, unlike a one-time code, is reused when the
// same host is dialled again.
func (l *Login) ask(ctx context.Context, question string, isPassword bool) (string, error) {
	l.ring.mu.Lock()
	answer := l.ring.passwords[l.account()]
	l.ring.mu.Unlock()
	if !isPassword || answer == "" || l.typed != "" {
		var err error
		answer, err = prompt.Ask(ctx, l.ring.terminal, func(p prompt.Prompter) (string, error) { return p.Secret(question) })
		if err == nil && isPassword && answer == "" {
			err = errNoAnswer
		}
		if err != nil {
			l.rounds = maxAnswers
			l.note(err)
			return "", err
		}
	}
	if isPassword {
		l.typed = answer
	}
	return answer, nil
}
