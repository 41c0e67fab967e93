package console

import "golang.org/x/sys/unix"

const getTermios, flushAndSetTermios = unix.TCGETS, unix.TCSETSF
