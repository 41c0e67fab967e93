package prompt

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestOpenQuestionKeepsTheTerminalAfterItsDialEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		terminal := New(struct{ Prompter }{})
		ctx, cancel := context.WithCancel(t.Context())
		answer := make(chan string)
		_, err := Ask(ctx, terminal, func(Prompter) (string, error) {
			cancel()
			return <-answer, nil
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want a cancellation", err)
		}

		asked := make(chan bool, 1)
		go func() {
			_, _ = Ask(t.Context(), terminal, func(Prompter) (bool, error) { asked <- true; return true, nil })
		}()
		synctest.Wait()
		if len(asked) > 0 {
			t.Error("a second question was put while the first was open")
		}
		answer <- "late"
		<-asked
	})
}
