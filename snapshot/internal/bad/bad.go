// Package bad marks the errors that are the input's fault.
package bad

import (
	"errors"
	"fmt"
)

// Err is what the marked errors match.
var Err = errors.New("the backup cannot be used")

type marked struct{ error }

func (m marked) Unwrap() []error { return []error{m.error, Err} }

// Errorf is fmt.Errorf with the mark, which adds no words.
func Errorf(format string, args ...any) error { return marked{fmt.Errorf(format, args...)} }
