//go:build !linux

package bootstrap

import "golang.org/x/sys/unix"

const hangupEvents = unix.POLLHUP
