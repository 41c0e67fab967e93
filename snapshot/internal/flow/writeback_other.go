//go:build !linux

package flow

import "os"

func startWriteBack(*os.File, int64, int64) {}
