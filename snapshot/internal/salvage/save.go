package salvage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/requorum/requorum/snapshot/internal/applier"
	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/fileio"
)

// Save replays src into a standard snapshot file.
func Save(ctx context.Context, src Source, file string) (Salvage, error) {
	if err := checkOutside(file, src); err != nil {
		return Salvage{}, err
	}
	var saved Salvage
	err := withReplay(ctx, src, func(r *replay) error {
		err := r.save(ctx, file)
		saved = r.Salvage
		return err
	})
	if err != nil {
		return Salvage{}, err
	}
	return saved, nil
}

func (r *replay) save(ctx context.Context, file string) error {
	work, err := fileio.PartialDir(file)
	if err != nil {
		return err
	}
	defer fileio.Discard(work)
	r.src.TempDir = work
	path := filepath.Join(work, "db")
	r.total += r.dbBytes()
	if err := r.replayToSnapshot(ctx, path); err != nil {
		return err
	}
	if err := cmp.Or(appendHash(ctx, path, r.advance), ctx.Err()); err != nil {
		return err
	}
	r.advance(r.total)
	return fileio.Publish(path, file, os.Rename)
}

// replayToSnapshot makes a snapshot file, but for its hash.
func (r *replay) replayToSnapshot(ctx context.Context, path string) error {
	err := r.replayToCopy(ctx, path, toKeep, func(db *applier.DB) error {
		db.SetApplied(r.Last.Index, r.Last.Term)
		return nil
	})
	for _, a := range r.disk.Alarms {
		r.warnf("The snapshot holds the %s alarm of member %x; after a restore with etcdutl, disarm it.", a.Kind, a.MemberID)
	}
	return err
}

// appendHash replaces the unused end of a database with the SHA-256 of the rest.
func appendHash(ctx context.Context, path string, step func(n int64)) (err error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	var size int64
	err = boltfile.New(f).View(ctx, func(tx *boltfile.Tx) error {
		size = tx.Size()
		return nil
	})
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := fileio.Copy(ctx, io.Discard, io.LimitReader(f, size), hash, step); err != nil {
		return err
	}
	if err := f.Truncate(size); err != nil {
		return err
	}
	_, err = f.Write(hash.Sum(nil))
	return err
}
