package recovery_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/requorum/requorum/recovery"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func TestGuardCheck(t *testing.T) {
	b := newBed(t, "3.5", 3)
	direct := recovery.Target{Endpoints: []string{b.Member("m3").ClientURL, b.Member("m1").ClientURL}}
	expect := func(member string, safe bool, voters int) {
		t.Helper()
		for _, target := range []recovery.Target{direct, b.target} {
			etcdtest.Eventually(t, fmt.Sprintf("%q to be safe to lose: %t", member, safe), func(context.Context) error {
				report, err := recovery.GuardCheck(t.Context(), target, member)
				if report.Safe && !safe {
					t.Fatalf("%q was called safe to lose: %+v", member, report)
				}
				if err == nil && (report.Safe != safe || len(report.Voters) != voters) {
					err = fmt.Errorf("%+v", report)
				}
				return err
			})
		}
	}
	expect("", true, 3)
	expect("m2", true, 3)
	etcdtest.Eventually(t, "an unknown name to be refused", func(ctx context.Context) error {
		if _, err := recovery.GuardCheck(ctx, direct, "m9"); !errors.Is(err, recovery.ErrUsage) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})

	b.Member("m3").Stop()
	expect("", false, 3)
	expect("m2", false, 3)
	expect("m3", true, 3)

	b.Member("m2").Stop()
	expect("m3", false, 0)

	b.Member("m1").Stop()
	if report, err := recovery.GuardCheck(t.Context(), direct, ""); err == nil || report.Safe {
		t.Errorf("with nothing to ask: %+v, %v", report, err)
	}
}
