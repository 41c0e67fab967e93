package store

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

// abandoning fails the first upload and keeps its body, as net/http may after a timeout.
type abandoning struct {
	backend
	body, atFailure []byte
}

func (a *abandoning) Set(_ context.Context, _ string, content []byte) error {
	if a.body != nil {
		return nil
	}
	a.body, a.atFailure = content, bytes.Clone(content)
	return errors.New("timeout")
}

func TestTheBodyOfAnAbandonedUploadIsNotOverwritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &abandoning{}
		sh := &shipper{stream: &stream{files: store}, watcher: &watcher{}, troubles: func(error) {}}
		for _, entry := range []string{"the first entry, which is the longer", "the second"} {
			sh.contents.Add([]byte(entry))
			if err := sh.send(t.Context(), 1); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(store.body, store.atFailure) {
			t.Error("the next chunk was packed into that body")
		}
	})
}
