package store

import (
	"context"
	"net"
	"time"
)

// stallLimit ends a connection on which no byte moves, so that its request is made again instead of hanging.
const stallLimit = time.Minute

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func impatient(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn}, nil
	}
}

// impatientConn moves both deadlines on either call, since a read waits all through a long upload.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallLimit))
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallLimit))
	return c.Conn.Write(p)
}
