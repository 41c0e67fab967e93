package apply

import (
	"context"
	"errors"

	"github.com/requorum/requorum/recovery/internal/journal"
)

func (a *applier) override(context.Context, journal.Step) error { return errors.ErrUnsupported }

func (a *applier) redeploy(context.Context, journal.Step) error { return errors.ErrUnsupported }

func (a *applier) overrideBack(context.Context, journal.Step) error { return errors.ErrUnsupported }

// offerToOperator comes first in a joiner's admission. Whatever the operator does meanwhile, the join goes on from there.
func (a *applier) offerToOperator(context.Context, journal.Host) error { return nil }
