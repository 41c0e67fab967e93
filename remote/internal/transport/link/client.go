package link

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/requorum/requorum/remote/internal/transport/sshconfig"
)

const (
	aliveInterval = 5 * time.Second
	aliveCountMax = 3
)

// Client is a logged-in connection that closes itself when the server goes silent.
type Client struct {
	*ssh.Client
	closed chan struct{}
	silent atomic.Bool
}

func newClient(c *ssh.Client, w *wire, h *sshconfig.Host) *Client {
	client := &Client{Client: c, closed: make(chan struct{})}
	go func() {
		_ = c.Wait()
		close(client.closed)
	}()
	// People set a long interval to hold a NAT entry, not to wait minutes for a dead host.
	interval := min(cmp.Or(h.ServerAliveInterval, aliveInterval), aliveInterval)
	go client.keepAlive(w, max(interval, 10*time.Millisecond), cmp.Or(h.ServerAliveCountMax, aliveCountMax))
	return client
}

// WentSilent reports whether the connection was closed for lack of any answer.
func (c *Client) WentSilent() bool { return c.silent.Load() }

func (c *Client) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return c.WentSilent()
	}
}

func (c *Client) ping() error {
	_, _, err := c.SendRequest("keepalive@openssh.com", true, nil)
	return err
}

// keepAlive takes any byte as a sign of life, not just the reply: on a slow link
// a ping waits behind an upload, while window adjustments keep arriving. It
// counts ticks, not time, so a suspended process does not give up on waking.
func (c *Client) keepAlive(w *wire, interval time.Duration, count int) {
	const ticksPerInterval = 5
	ticker := time.NewTicker(interval / ticksPerInterval)
	defer ticker.Stop()
	var pinging atomic.Bool
	for seen, quiet := int64(0), 0; quiet < max(count, 2)*ticksPerInterval; {
		select {
		case <-c.closed:
			return
		case <-ticker.C:
		}
		quiet++
		if now := w.received.Load(); now != seen {
			seen, quiet = now, 0
		}
		if quiet >= ticksPerInterval && pinging.CompareAndSwap(false, true) {
			go func() {
				_ = c.ping()
				pinging.Store(false)
			}()
		}
	}
	c.silent.Store(true)
	_ = w.Close()
}

// answers waits for a reply to a ping. Keep-alives bound the wait.
func (c *Client) answers(ctx context.Context) bool {
	result := make(chan error, 1)
	go func() { result <- c.ping() }()
	select {
	case err := <-result:
		return err == nil
	case <-ctx.Done():
		return false
	}
}
