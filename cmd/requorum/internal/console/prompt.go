package console

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// Prompter asks the person at the terminal.
type Prompter struct {
	// Interrupt ends a prompt on Ctrl-C.
	Interrupt context.Context
	Progress  *Progress
}

// Interactive reports whether there is a person to ask.
func Interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// Secret asks without echo.
func (p Prompter) Secret(prompt string) (string, error) {
	return p.ask(prompt, func(tty *os.File) (string, error) {
		defer fmt.Fprintln(tty)
		secret, err := term.ReadPassword(int(os.Stdin.Fd()))
		return string(secret), err
	})
}

// Confirm asks a question that only "yes" or "y" agrees to.
func (p Prompter) Confirm(question string) (bool, error) {
	answer, err := p.ask(question+" [y/N]", func(*os.File) (string, error) {
		line := make([]byte, 4096) // a terminal hands over one line per read
		n, err := os.Stdin.Read(line)
		return string(line[:n]), err
	})
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", err
}

func (p Prompter) ask(prompt string, read func(tty *os.File) (string, error)) (answer string, err error) {
	// The question must be seen even when the output goes to a file.
	tty, openErr := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if openErr != nil {
		tty = os.Stderr
	} else {
		defer tty.Close()
	}
	state, err := term.GetState(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	type result struct {
		answer string
		err    error
	}
	p.Progress.Pause(func() {
		if err = context.Cause(p.Interrupt); err != nil {
			return
		}
		fmt.Fprint(tty, strings.Join(wrap(prompt, maxWidth), "\n")+" ")
		answered := make(chan result, 1)
		go func() {
			answer, err := read(tty)
			answered <- result{answer, err}
		}()
		select {
		case r := <-answered:
			answer, err = r.answer, r.err
		case <-p.Interrupt.Done():
			_ = term.Restore(int(os.Stdin.Fd()), state) // brings the echo back
			fmt.Fprintln(tty)
			err = context.Cause(p.Interrupt)
		}
	})
	return answer, err
}
