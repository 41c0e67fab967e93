//go:build !linux

package flow

import "os"

// Uncache does nothing here.
func Uncache(*os.File, int64, int64) {}
