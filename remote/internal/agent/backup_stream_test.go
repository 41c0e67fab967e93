package agent

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/requorum/requorum/remote/internal/wire"
)

func TestAStreamEndsWellOnlyIfAllOfItCame(t *testing.T) {
	content := bytes.Repeat([]byte("0123456789"), chunkBytes/4)
	sent := func(result error) []byte {
		var conn bytes.Buffer
		sendStream(&conn, func(w io.Writer, progress wire.Progress) error {
			progress(1, 2)
			_, err := w.Write(content)
			return errors.Join(err, result)
		})
		return conn.Bytes()
	}
	var total int64
	receive := func(stream []byte) ([]byte, error) {
		return io.ReadAll(&chunkReceiver{conn: bytes.NewReader(stream), progress: func(_, all int64) { total = all }})
	}
	whole := sent(nil)
	if got, err := receive(whole); err != nil || !bytes.Equal(got, content) || total != 2 {
		t.Errorf("got %d bytes and the total %d, %v", len(got), total, err)
	}
	for _, length := range []int{0, 10, len(whole) / 2, len(whole) - chunkHeaderBytes} {
		if _, err := receive(whole[:length]); !errors.Is(err, wire.ErrDisconnected) {
			t.Errorf("cut at %d: %v", length, err)
		}
	}
	if _, err := receive(sent(errors.New("the disk is full"))); err == nil || err.Error() != "the disk is full" {
		t.Errorf("got %v", err)
	}
}
