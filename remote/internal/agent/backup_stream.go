package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/requorum/requorum/remote/internal/wire"
)

// A result that may be too large for one message goes through a tunnel, as chunks: a kind, a length and the bytes.
const (
	chunkData byte = iota
	chunkProgress
	chunkError
	chunkEnd

	chunkHeaderBytes = 5
	chunkBytes       = 256 << 10
	maxNoteBytes     = 64 << 10
	noteInterval     = 100 * time.Millisecond
)

// handleStream registers an operation whose result is what produce writes.
func handleStream[Request any](s *wire.Server, op wire.Op[Request, wire.None], produce func(context.Context, Request, io.Writer, wire.Progress) error) {
	wire.HandleTunnel(s, op, func(ctx context.Context, req Request) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		near, far := net.Pipe()
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer far.Close()
			sendStream(far, func(w io.Writer, progress wire.Progress) error { return produce(ctx, req, w, progress) })
		}()
		return producerConn{near, cancel, done}, nil
	})
}

// producerConn's Close waits for the producer, so that the agent does not exit before that has tidied up.
type producerConn struct {
	net.Conn
	cancel func()
	done   <-chan struct{}
}

func (c producerConn) Close() error {
	c.cancel()
	err := c.Conn.Close()
	<-c.done
	return err
}

func sendStream(conn io.Writer, produce func(io.Writer, wire.Progress) error) {
	sender := &chunkSender{conn: conn}
	defer func() {
		if fault := recover(); fault != nil {
			_ = sender.send(chunkError, fmt.Append(nil, "a bug in requorum's agent: ", fault))
		}
	}()
	buffered := bufio.NewWriterSize(sender, chunkBytes)
	if err := produce(buffered, sender.progress); err != nil {
		_ = sender.send(chunkError, []byte(err.Error()))
	} else if buffered.Flush() == nil {
		_ = sender.send(chunkEnd, nil)
	}
}

type chunkSender struct {
	conn     io.Writer
	mu       sync.Mutex
	lastNote time.Time
}

func (s *chunkSender) send(kind byte, body []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if kind == chunkProgress {
		if time.Since(s.lastNote) < noteInterval {
			return nil
		}
		s.lastNote = time.Now()
	}
	_, err := s.conn.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(body))), body...))
	return err
}

func (s *chunkSender) Write(p []byte) (int, error) { return len(p), s.send(chunkData, p) }

func (s *chunkSender) progress(done, total int64) {
	_ = s.send(chunkProgress, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(done)), uint64(total)))
}

// ReadStream runs a streaming operation. Its reader ends in io.EOF only if the agent wrote the whole result.
func ReadStream[Request any](ctx context.Context, c *wire.Client, op wire.Op[Request, wire.None], req Request, progress wire.Progress, read func(io.Reader) error) error {
	conn, err := op.Tunnel(ctx, c, req)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	receiver := &chunkReceiver{conn: conn, progress: progress}
	if err = read(receiver); err == nil {
		_, err = io.Copy(io.Discard, receiver)
	}
	if err != nil && !errors.Is(receiver.err, io.EOF) {
		// What read makes of a broken stream says less than why it broke.
		return cmp.Or(context.Cause(ctx), receiver.err, err)
	}
	return err
}

type chunkReceiver struct {
	conn     io.Reader
	progress wire.Progress
	left     int
	err      error
}

func (r *chunkReceiver) Read(p []byte) (int, error) {
	for r.left == 0 && r.err == nil {
		r.err = r.nextChunk()
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.conn.Read(p[:min(len(p), r.left)])
	if r.left -= n; err != nil {
		r.err = wire.ErrDisconnected
	}
	return n, r.err
}

func (r *chunkReceiver) nextChunk() error {
	var header [chunkHeaderBytes]byte
	if _, err := io.ReadFull(r.conn, header[:]); err != nil {
		return wire.ErrDisconnected
	}
	kind, size := header[0], int(binary.BigEndian.Uint32(header[1:]))
	if kind == chunkData {
		r.left = size
		return nil
	}
	note := make([]byte, min(size, maxNoteBytes))
	if _, err := io.ReadFull(r.conn, note); err != nil {
		return wire.ErrDisconnected
	}
	switch {
	case kind == chunkEnd:
		return io.EOF
	case kind != chunkProgress || size != 16:
		return errors.New(string(note))
	case r.progress != nil:
		r.progress(int64(binary.BigEndian.Uint64(note)), int64(binary.BigEndian.Uint64(note[8:])))
	}
	return nil
}
