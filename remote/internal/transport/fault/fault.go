// Package fault sorts the transport's failures by what they prove about a host.
package fault

import (
	"errors"
	"fmt"
)

// The kinds of failure. Package transport documents them.
var (
	ErrUnreachable = errors.New("host unreachable")
	ErrRefused     = errors.New("host refused access")
	ErrBadOption   = errors.New("bad SSH option")
)

// Mark makes errors.Is find kind in err without changing err's message.
func Mark(kind, err error) error { return &marked{kind, err} }

type marked struct{ kind, err error }

func (m *marked) Error() string   { return m.err.Error() }
func (m *marked) Unwrap() []error { return []error{m.kind, m.err} }

// Unreachable formats an error of kind ErrUnreachable.
func Unreachable(format string, args ...any) error {
	return Mark(ErrUnreachable, fmt.Errorf(format, args...))
}

// Refused formats an error of kind ErrRefused.
func Refused(format string, args ...any) error {
	return Mark(ErrRefused, fmt.Errorf(format, args...))
}

// BadOption formats an error of kind ErrBadOption.
func BadOption(format string, args ...any) error {
	return Mark(ErrBadOption, fmt.Errorf(format, args...))
}
