// Package prompt lets parallel dials share one terminal.
package prompt

import (
	"context"
	"errors"
)

// Prompter asks the person at the terminal.
type Prompter interface {
	Secret(prompt string) (string, error)
	Confirm(question string) (bool, error)
}

// ErrNoTerminal is returned when there is nobody to ask.
var ErrNoTerminal = errors.New("there is no terminal to ask on")

// Terminal hands out turns at a Prompter.
type Terminal struct {
	prompter Prompter
	busy     chan struct{}
}

// New returns a Terminal. p may be nil.
func New(p Prompter) *Terminal { return &Terminal{p, make(chan struct{}, 1)} }

// Present reports whether there is someone to ask.
func (t *Terminal) Present() bool { return t.prompter != nil }

// Ask runs one turn. A turn should first look whether an earlier one got its
// answer. If ctx ends, Ask returns at once, and the terminal stays taken until
// the open question is answered.
func Ask[T any](ctx context.Context, t *Terminal, turn func(Prompter) (T, error)) (T, error) {
	var none T
	if !t.Present() {
		return none, ErrNoTerminal
	}
	select {
	case t.busy <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	var answer T
	done := make(chan error, 1)
	go func() {
		defer func() { <-t.busy }()
		err := ctx.Err()
		if err == nil {
			answer, err = turn(t.prompter)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
