package console

import "golang.org/x/sys/unix"

const getTermios, flushAndSetTermios = unix.TIOCGETA, unix.TIOCSETAF
