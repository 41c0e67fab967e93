package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/requorum/requorum/snapshot/internal/engine"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// replay brings a copy of a member's database up to the end of its log.
type replay struct {
	Salvage
	src   Source
	files *files
	disk  Disk
	live  *liveKeys

	done, total int64
}

// withReplay checks a source, and calls fn once for each database that it tries.
func withReplay(ctx context.Context, src Source, fn func(*replay) error) error {
	return withFiles(ctx, src.Dirs, func(f *files) error {
		if err := f.readable(); err != nil {
			return err
		}
		e := examination{files: f}
		if err := e.readState(ctx); err != nil {
			return err
		}
		for _, version := range []string{e.ClusterVersion, e.StorageVersion} {
			if atLeast(version, newestMinor+1) {
				return fmt.Errorf("%s holds data of etcd %s, and this requorum reads up to 3.%d; use a newer one", src.Dirs.Member, version, newestMinor)
			}
		}
		if len(e.Damage) > 0 && !src.AcceptDamage {
			return fmt.Errorf("%s is damaged; use another member, or accept the loss. %s", src.Dirs.Member, strings.Join(e.Damage, " "))
		}
		r := &replay{src: src, files: f, disk: e.Disk, live: newLiveKeys()}
		r.Salvage = Salvage{Last: e.Last, Revision: e.Revision, Warnings: e.Damage}
		r.total = r.dbBytes() + f.run.BytesAfter(e.AppliedIndex)
		return fn(r)
	})
}

func (r *replay) dbBytes() int64 {
	if r.files.db.file == nil {
		return 0
	}
	return r.files.db.tx.Size()
}

func (r *replay) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

func (r *replay) advance(n int64) {
	r.done = min(r.done+n, r.total)
	if r.src.Progress != nil {
		r.src.Progress(r.done, r.total)
	}
}

// into creates the copy at path, replays onto it, and lets finish change it.
func (r *replay) into(ctx context.Context, path string, finish func(*engine.DB) error) error {
	if err := r.copyDatabase(ctx, path); err != nil {
		return err
	}
	return engine.Edit(path, func(db *engine.DB) error {
		if err := r.applyTail(ctx, db); err != nil {
			return err
		}
		r.Digest, r.Keys = r.live.digest()
		if names := r.live.permanentMasters(); len(names) > 0 {
			r.warnf("These keys have no lease, so they keep their API servers in the kubernetes Service for ever; delete any that is gone: %q.", names)
		}
		return finish(db)
	})
}

// copyDatabase also checks and hashes the original, which takes about as long.
func (r *replay) copyDatabase(ctx context.Context, path string) error {
	db := r.files.db
	dst, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if db.file == nil {
		return dst.Close()
	}
	check, ctx := errgroup.WithContext(ctx)
	check.Go(func() error { return db.check(ctx, r.live) })
	err = db.tx.CopyTo(dst, func(n int64) error {
		r.advance(n)
		return ctx.Err()
	})
	if err == nil {
		err = dst.Sync()
	}
	err = errors.Join(err, dst.Close())
	checkErr := check.Wait()
	switch {
	case db.tx.Stale():
		return fmt.Errorf("%s changed while it was copied; stop its etcd first", db.path)
	case checkErr != nil:
		return checkErr
	case err != nil:
		return fmt.Errorf("copy %s: %w", db.path, err)
	}
	return nil
}

func (r *replay) applyTail(ctx context.Context, db *engine.DB) error {
	const progressBytes = 1 << 20
	manner := mannerOf(r.disk, r.src.ServerVersion)
	var v2, denied, disputed entryList
	var unreported int64
	err := r.files.eachInTail(ctx, func(e raftlog.Entry, c raftlog.Command) error {
		r.Replayed++
		if e.Index > r.disk.CommitIndex {
			r.Uncommitted++
		}
		if unreported += int64(len(e.Data)); unreported > progressBytes {
			r.advance(unreported)
			unreported = 0
		}
		if c.V2 != nil && c.V2.WritesUserData() {
			v2.add(e.Index)
		}
		if c.Request != nil && len(c.Request.ProtoReflect().GetUnknown()) > 0 {
			return fmt.Errorf("entry %d of the log is a request that etcd 3.%d does not know; use a newer requorum", e.Index, newestMinor)
		}
		// Members and versions are left alone, and reads change nothing.
		if !raftlog.ChangesData(c.Request) {
			return nil
		}
		// A compaction would remove deletions before they had been seen.
		if c.Request.Compaction != nil {
			if err := r.takeNewRecords(db); err != nil {
				return err
			}
		}
		r.live.noteLease(c.Request.LeaseGrant.GetID())
		outcome, err := db.Apply(c.Request, manner)
		switch {
		case errors.Is(err, engine.ErrRulesDiffer):
			return fmt.Errorf("%w: entry %d of the log is a request by user %q that some patch releases allow and others deny",
				ErrNeedVersion, e.Index, c.Request.GetHeader().GetUsername())
		case outcome == engine.Denied:
			denied.add(e.Index)
		case outcome == engine.Disputed:
			disputed.add(e.Index)
		}
		return err
	})
	if err != nil {
		return err
	}
	if v2.count > 0 {
		r.warnf("Writes to the v2 store were skipped (%s): no restore carries v2 keys.", v2)
	}
	if denied.count > 0 {
		r.warnf("Requests were denied for lack of permission, as etcd denies them (%s).", denied)
	}
	if disputed.count > 0 {
		r.warnf("The members may have disagreed on transactions with a forbidden, compacted or future read (%s). "+
			"They were applied, as on most members, though their clients may have been told that they failed.", disputed)
	}
	return r.takeNewRecords(db)
}

func (r *replay) takeNewRecords(db *engine.DB) error {
	return db.RecordsAfter(r.Revision, func(k, v []byte) error {
		err := r.live.take(k, v)
		r.Revision = r.live.scratch.revision
		return err
	})
}

// entryList sums up entries for a warning.
type entryList struct {
	count int
	first uint64
}

func (l *entryList) add(index uint64) {
	if l.count++; l.count == 1 {
		l.first = index
	}
}

func (l entryList) String() string {
	if l.count == 1 {
		return fmt.Sprintf("entry %d", l.first)
	}
	return fmt.Sprintf("%d entries, from entry %d on", l.count, l.first)
}
