//go:build !linux

package durable

// StartWriteBack does nothing here.
func StartWriteBack(string) {}
