package agent

import (
	"context"
	"errors"
	"net"
	"net/url"
	"syscall"
	"time"

	"github.com/requorum/requorum/remote/internal/wire"
)

// dialTimeout lets one lost SYN be sent again.
const dialTimeout = 2500 * time.Millisecond

// PortState is what a host sees when it connects to an address.
type PortState string

// The states of a port.
const (
	PortOpen PortState = "open"
	// PortClosed means that the other host answered, and nothing listens there.
	PortClosed PortState = "closed"
	// PortSilent means no answer: the host is down, or something in between drops the traffic.
	PortSilent PortState = "silent"
)

func dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
}

func probe(ctx context.Context, address string, _ wire.Progress) (PortState, error) {
	return portState(ctx, address), ctx.Err()
}

func portState(ctx context.Context, address string) PortState {
	conn, err := dial(ctx, address)
	switch {
	case err == nil:
		conn.Close()
		return PortOpen
	case errors.Is(err, syscall.ECONNREFUSED):
		return PortClosed
	default:
		return PortSilent
	}
}

// addressOf returns a URL's host:port. Go dials a wildcard host as this machine.
func addressOf(rawURL string) string {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return ""
	}
	return parsed.Host
}
