package link

import (
	"cmp"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/requorum/requorum/remote/internal/transport/sshconfig"
)

const (
	aliveInterval = 5 * time.Second
	aliveCountMax = 3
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

// clock ends a handshake that stands still, except while a person is being asked.
type clock struct {
	limit time.Duration
	timer *time.Timer
	// waited is set once a pause has outlasted the limit.
	waited atomic.Bool

	mu               sync.Mutex
	stopped, expired bool
}

func startClock(limit time.Duration, expire func()) *clock {
	c := &clock{limit: limit}
	c.timer = time.AfterFunc(limit, func() {
		c.mu.Lock()
		fire := !c.stopped
		c.expired = c.expired || fire
		c.mu.Unlock()
		if fire {
			expire()
		}
	})
	return c
}

func (c *clock) pause() (resume func()) {
	c.timer.Stop()
	since := time.Now()
	return func() {
		if time.Since(since) > c.limit {
			c.waited.Store(true)
		}
		c.timer.Reset(c.limit)
	}
}

func (c *clock) stop() (expired bool) {
	c.timer.Stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	return c.expired
}
