package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/requorum/requorum/remote/internal/durable"
	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
	"golang.org/x/sys/unix"
)

// Operations whose results are read with ReadStream. They change no etcd data or configuration.
const (
	DiskSnapshot  wire.Op[snapshot.Source, wire.None] = "disk-snapshot"
	DiskListing   wire.Op[snapshot.Source, wire.None] = "disk-listing"
	ServedListing wire.Op[DigestRequest, wire.None]   = "served-listing"
)

func (a *Agent) handleBackups(s *wire.Server) {
	handleStream(s, DiskSnapshot, a.diskSnapshot)
	handleStream(s, DiskListing, a.diskListing)
	handleStream(s, ServedListing, servedListing)
}

func (a *Agent) diskSnapshot(ctx context.Context, src snapshot.Source, w io.Writer, progress wire.Progress) error {
	return a.withRoomToReplay(ctx, src, func(dir string) error {
		src.Progress = progress
		path := filepath.Join(dir, "snapshot.db")
		if _, err := snapshot.Save(ctx, src, path); err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	})
}

func (a *Agent) diskListing(ctx context.Context, src snapshot.Source, w io.Writer, progress wire.Progress) error {
	return a.withRoomToReplay(ctx, src, func(dir string) error {
		src.TempDir, src.Progress = dir, progress
		listing, err := snapshot.List(ctx, src)
		if err == nil {
			_, err = listing.WriteTo(w)
		}
		return err
	})
}

// withRoomToReplay lends an empty directory to one replay at a time, which also clears what a killed one left.
func (a *Agent) withRoomToReplay(ctx context.Context, src snapshot.Source, use func(dir string) error) error {
	if err := durable.MkdirAll(a.stateDir, 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(filepath.Join(a.stateDir, "replay.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	for errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(noteInterval):
		}
	}
	dir := filepath.Join(a.stateDir, "replay")
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if need, free := diskUsage(filepath.Join(src.Dirs.Member, "snap", "db")), spaceAt(dir).Free; need > free {
		return fmt.Errorf("a copy of the database needs %s in %s, and %s is free; make room there", humanize.IBytes(uint64(need)), a.stateDir, humanize.IBytes(uint64(free)))
	}
	return use(dir)
}
