package link

import (
	"net"
	"sync/atomic"
)

// wire is what an SSH connection runs over. It counts the bytes that arrive.
type wire struct {
	net.Conn
	received atomic.Int64
	closed   atomic.Bool
	cut      atomic.Bool // it failed before we closed it
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.received.Add(int64(n))
	return n, w.watch(err)
}

func (w *wire) Write(p []byte) (int, error) {
	n, err := w.Conn.Write(p)
	return n, w.watch(err)
}

func (w *wire) watch(err error) error {
	if err != nil && !w.closed.Load() {
		w.cut.Store(true)
	}
	return err
}

func (w *wire) Close() error {
	if w.closed.Swap(true) {
		return nil
	}
	return w.Conn.Close()
}
