package task

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestACostlyAttemptIsRepeatedLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused, attempts := errors.New("refused"), 0
		err := Waiter{Timeout: 2500 * time.Millisecond}.Await(t.Context(), Condition{Until: func(context.Context) error {
			attempts++
			return RetryAfter(time.Second, refused)
		}})
		if !errors.Is(err, refused) || attempts != 4 {
			t.Errorf("%d attempts ended in %v", attempts, err)
		}
	})
}
