package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/requorum/requorum/snapshot/backup/internal/chain"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

const (
	// chunkBytes ends a chunk before its time, which bounds the stream's memory.
	chunkBytes = 2 << 20
	// lastUpload is how long a stream that has been told to stop goes on uploading.
	lastUpload = 5 * time.Second
)

// shipper uploads the log. While the store is away it reads no further, and etcd's own files hold the rest.
type shipper struct {
	*stream
	watcher *watcher
	log     *raftlog.Follower
	// floor is the index of the history's oldest base, or 0 while it has none. stored is what the store had at the start.
	floor  uint64
	stored chain.Chains
	// mayLackBase is signalled after an upload that does not go on from the last.
	mayLackBase chan struct{}

	chunk    chain.Chunk
	contents chain.Contents
	// sent is the last chunk that was uploaded.
	sent     chain.Chunk
	troubles func(error)
}

func (s *stream) newShipper(dir string, w *watcher, stored *streamedLog) (*shipper, error) {
	log, err := raftlog.Follow(dir)
	sh := &shipper{stream: s, watcher: w, log: log, mayLackBase: make(chan struct{}, 1)}
	sh.troubles = s.troubles("The store takes no chunks")
	for _, c := range stored.chains {
		if c.History != w.history {
			continue
		}
		if sh.stored = append(sh.stored, c); len(c.Bases) > 0 {
			sh.floor = c.Bases[0].At.Index
		}
	}
	return sh, err
}

func (sh *shipper) run(ctx context.Context) error {
	ticker := time.NewTicker(sh.Every)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if err := sh.ship(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastUpload)
	defer cancel()
	return sh.ship(ctx)
}

// ship uploads all that the log has gained.
func (sh *shipper) ship(ctx context.Context) error {
	witness := sh.watcher.lastAnswer(settling)
	// A chunk is left over if the stream was told to stop in mid-upload.
	if err := sh.flush(ctx, 0); err != nil {
		return err
	}
	for {
		entry, found, err := sh.log.Next()
		if !found {
			return cmp.Or(sh.finish(ctx, witness, err == nil), err)
		}
		holds := func(c *chain.Chain) bool { return c.Holds(entry.Mark) && entry.Index > c.Start.Index }
		wanted := entry.Known && entry.Index > sh.floor && !slices.ContainsFunc(sh.stored, holds)
		goesOn := entry.Previous == sh.chunk.Last && entry.Term == sh.chunk.Last.Term
		if !wanted || !goesOn || sh.contents.Size() > chunkBytes {
			err = sh.flush(ctx, 0)
		}
		if err != nil {
			return err
		}
		if wanted && sh.contents.Size() == 0 {
			sh.chunk.Previous = entry.Previous
		}
		if wanted {
			sh.chunk.Last, sh.chunk.Commit = entry.Mark, min(sh.log.Commit, entry.Previous.Index)
			sh.contents.Add(entry.Encoded)
		}
	}
}

// finish uploads the last chunk of a round or, if there is none, says that the log has not grown.
// atEnd says that the log was read to its end, which then lies past the witness's revision.
func (sh *shipper) finish(ctx context.Context, witness reply, atEnd bool) error {
	last, known := sh.log.Last()
	if !atEnd || !known || sh.contents.Size() > 0 && last != sh.chunk.Last {
		return sh.flush(ctx, 0)
	}
	if sh.chunk.Commit = min(sh.log.Commit, last.Index); sh.contents.Size() > 0 {
		return sh.flush(ctx, witness.Revision)
	}
	news := witness.Revision > sh.sent.Revision || sh.chunk.Commit > sh.sent.Commit
	if witness.asked.IsZero() || !news && witness.asked.Sub(sh.sent.Time) < heartbeat || last.Index < sh.floor {
		return nil
	}
	sh.chunk.Previous, sh.chunk.Last = last, last
	// The log ended here at the earliest when the entry arrived, which may be after the member was asked.
	if _, by := sh.watcher.stampsOf(last); sh.sent.Last != last {
		sh.chunk.Time = by
	} else if sh.chunk.Time = witness.asked; sh.sent.Time.After(witness.asked) {
		sh.chunk.Time = sh.sent.Time
	}
	return sh.send(ctx, witness.Revision)
}

// flush uploads the entries that have been gathered, if there are any.
func (sh *shipper) flush(ctx context.Context, revision int64) error {
	if sh.contents.Size() == 0 {
		return nil
	}
	if sh.contents.Stamps == nil {
		sh.contents.Stamps, sh.chunk.Time = sh.watcher.stampsOf(sh.chunk.Last)
	}
	return sh.send(ctx, revision)
}

// send tries until the store has the chunk.
func (sh *shipper) send(ctx context.Context, revision int64) error {
	chunk := sh.chunk
	chunk.History, chunk.MemberID, chunk.Ending = sh.watcher.history, sh.watcher.memberID, sh.ending
	chunk.Revision, sh.contents.ServerVersion = max(revision, sh.sent.Revision), sh.watcher.lastAnswer(0).Version
	packed, err := chain.Pack(&chunk, &sh.contents, sh.recipients)
	if err != nil {
		return err
	}
	for err = sh.upload(ctx, chunk.Name(), packed); err != nil; err = sh.upload(ctx, chunk.Name(), packed) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		sh.contents = chain.Contents{} // the failed request may still read the buffers, so the next chunk gets new ones
		sh.troubles(err)
		sleep(ctx, retry/4)
	}
	if sh.troubles(nil); chunk.Previous.Index > sh.sent.Last.Index {
		select {
		case sh.mayLackBase <- struct{}{}:
		default:
		}
	}
	sh.sent = chunk
	sh.contents.Reset()
	return nil
}
