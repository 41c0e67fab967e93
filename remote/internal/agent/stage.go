package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/requorum/requorum/remote/internal/durable"
)

func stagedBackup(slots []slot) string { return filepath.Join(slots[0].Keep, "backup.db") }

// stageBackup stores a backup on the data's file system, while etcd may still run.
func (a *Agent) stageBackup(_ context.Context, req StageRequest, content io.Reader) (staged Staged, err error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	if err := a.requireLock(); err != nil {
		return staged, err
	}
	rec, err := a.loadOrBegin(req.Run, req.Selector)
	if err != nil {
		return staged, err
	}
	staged.Path = stagedBackup(rec.Slots)
	if err := durable.MkdirAll(filepath.Dir(staged.Path), 0o700); err != nil {
		return staged, err
	}
	file, err := os.OpenFile(staged.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return staged, err
	}
	hash := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, hash), content, req.Bytes)
	if err = errors.Join(err, file.Sync(), file.Close(), durable.Sync(filepath.Dir(staged.Path))); err != nil {
		return staged, errors.Join(err, os.Remove(staged.Path))
	}
	staged.Hash = hash.Sum(nil)
	return staged, nil
}

// strandedBackup finds what a run staged and then left, before its fence began a record.
func (a *Agent) strandedBackup(run string) []string {
	if rec, err := a.loadOrBegin(run, Selector{}); err == nil && durable.Exists(stagedBackup(rec.Slots)) {
		return []string{stagedBackup(rec.Slots)}
	}
	return nil
}
