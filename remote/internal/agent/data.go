package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/requorum/requorum/remote/internal/changes"
	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
)

// The operations that replace a member's data for a run.
var (
	StageBackup    = wire.DefineUpload(&api, "stage-backup", (*Agent).stageBackup)
	Restore        = changeWithResult("restore", (*Agent).restore)
	SetAside       = changeRecord("set-aside", (*record).setAside)
	Install        = changeRecord("install", (*record).install)
	WriteClusterID = change("write-cluster-id", (*Agent).writeClusterID)
	SaveSnapshot   = changeWithResult("save-snapshot", (*Agent).saveSnapshot)
	PutBack        = changeRecord("put-back", (*record).putBack)
)

// StageRequest announces the bytes of a backup.
type StageRequest struct {
	Run      string
	Selector Selector
	Bytes    int64
}

// Staged is where a backup's copy lies, and its SHA-256.
type Staged struct {
	Path string
	Hash []byte
}

func (rec *record) stagedBackup() string { return filepath.Join(rec.Dirs[0].Keep, "backup.db") }

// stageBackup stores a backup on the data's file system, while etcd may still run.
func (a *Agent) stageBackup(_ context.Context, req StageRequest, content io.Reader) (staged Staged, _ error) {
	err := a.withLock(func() error {
		rec, err := a.loadOrBegin(req.Run, req.Selector)
		if err != nil {
			return err
		}
		path := rec.stagedBackup()
		if err := changes.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		hash := sha256.New()
		_, err = io.CopyN(io.MultiWriter(file, hash), content, req.Bytes)
		if err = errors.Join(err, file.Sync(), file.Close(), changes.Sync(filepath.Dir(path))); err != nil {
			return errors.Join(err, os.Remove(path))
		}
		staged = Staged{Path: path, Hash: hash.Sum(nil)}
		return nil
	})
	return staged, err
}

// RestoreRequest holds the choices that the host cannot make by itself.
type RestoreRequest struct {
	Run           string
	Token         string
	RevisionFloor int64
	// IndexFloor is where the longest old log ended. The new log starts above it, so old auth tokens fail at once.
	IndexFloor    uint64
	Bump          int64
	AcceptDamage  bool
	ServerVersion string
	// Ranked is where the stopped log was found to end. A restore that salvages less fails.
	Ranked snapshot.Position
	// FromBackup restores the backup that the run has staged, or what it has salvaged, in the place of the
	// host's own data.
	FromBackup bool
	// PeerURLs, if set, take the place of the configured ones, for a host whose files are yet to get its new address.
	// Commas separate them, as the request must stay comparable.
	PeerURLs string
}

// restore stages the new data while the old is still in place, so that a failure has moved nothing.
func (a *Agent) restore(ctx context.Context, req RestoreRequest, progress wire.Progress) (snapshot.Restored, error) {
	var restored snapshot.Restored
	rec, err := a.load(req.Run)
	if err != nil {
		return restored, err
	}
	if rec.Restored != nil {
		return *rec.Restored, nil
	}
	if err := errors.Join(rec.ensureStopped(ctx), rec.Discard(changes.Staged)); err != nil {
		return restored, err
	}
	for _, dir := range rec.Dirs {
		if err := changes.MkdirAll(dir.Keep, 0o700); err != nil {
			return restored, err
		}
	}
	etcd := rec.etcd
	if req.PeerURLs != "" {
		etcd.PeerURLs = strings.Split(req.PeerURLs, ",")
	}
	source := snapshot.Source{
		Dirs: rec.Locate(changes.Live), AcceptDamage: req.AcceptDamage, ServerVersion: req.ServerVersion, Progress: progress,
	}
	if req.FromBackup {
		source = snapshot.Source{File: rec.stagedBackup(), AcceptDamage: req.AcceptDamage, Progress: progress}
		if err := rec.prepareDataDir(); err != nil {
			return restored, err
		}
	}
	restored, err = snapshot.Restore(ctx, source, snapshot.Target{
		Dirs: rec.Locate(changes.Staged), Name: etcd.Name, PeerURLs: etcd.PeerURLs, Token: req.Token,
		RevisionFloor: req.RevisionFloor, IndexFloor: req.IndexFloor, Bump: req.Bump, QuotaBytes: etcd.QuotaBytes,
	})
	if err != nil {
		return restored, err
	}
	// The plan rests on snapshot.Examine, which reads less of the disk than snapshot.Restore does.
	if !req.FromBackup && restored.Salvage.Last.Before(req.Ranked) {
		return restored, fmt.Errorf("only entries up to %d could be salvaged, not up to %d as planned; "+
			"choose another --survivor", restored.Salvage.Last.Index, req.Ranked.Index)
	}
	for _, dir := range rec.Dirs {
		if err := copyPermissions(dir.Path(changes.Staged), dir.Live, rec.Dirs[0].Live, rec.owner()); err != nil {
			return restored, err
		}
	}
	rec.Source, rec.Restored = &source, &restored
	return restored, rec.Save()
}

// copyPermissions gives a staged tree to etcd's user, with the modes and SELinux label of the tree that it replaces.
func copyPermissions(staged, old, oldMember string, o *owner) error {
	if !changes.Exists(old) {
		old = changes.NearestExisting(oldMember) // the old directory is gone, so its nearest parent stands in
	}
	dirAttrs, err := changes.AttributesOf(old)
	if err != nil {
		return err
	}
	fileAttrs, err := changes.AttributesOf(filepath.Join(oldMember, "snap", "db"))
	if err != nil {
		fileAttrs = dirAttrs
		fileAttrs.Mode = 0o600
	}
	return changes.SealTree(staged, o.claim(dirAttrs, rightsFor(true)), o.claim(fileAttrs, rightsFor(false)))
}

func (rec *record) setAside(ctx context.Context) error {
	if rec.OldDataMovedOut {
		return nil
	}
	if err := rec.ensureStopped(ctx); err != nil {
		return err
	}
	return rec.SetAside(rec.prepareDataDir)
}

func (rec *record) install(context.Context) error { return rec.Install() }

// ClusterIDRequest names the cluster that a run's joiner is about to join.
type ClusterIDRequest struct {
	Run       string
	ClusterID uint64
}

// writeClusterID lets OpenShift's start script go on: from 4.18 it exits when it finds neither revision.json nor a log.
// The sidecar that writes the file may have a deleted data directory mounted.
func (a *Agent) writeClusterID(_ context.Context, req ClusterIDRequest) error {
	rec, err := a.load(req.Run)
	if err != nil {
		return err
	}
	joining := rec.etcd.OpenShift && rec.OldDataMovedOut && !rec.NewDataMovedOut
	if !joining || changes.Exists(rec.RevisionFile()) {
		return nil
	}
	content := fmt.Appendf(nil, `{"clusterId":%d}`, req.ClusterID)
	return changes.WriteFile(rec.RevisionFile(), content, changes.Own(0o644))
}

func (a *Agent) saveSnapshot(ctx context.Context, run string, progress wire.Progress) (string, error) {
	rec, err := a.load(run)
	if err != nil {
		return "", err
	}
	if rec.Source == nil || !rec.OldDataMovedOut {
		return "", errors.New("this run has kept no survivor's data on this host")
	}
	file := filepath.Join(rec.Dirs[0].Keep, "snapshot.db")
	if changes.Exists(file) {
		return file, nil
	}
	source := *rec.Source
	source.Dirs, source.Progress = rec.Locate(changes.Old), progress
	_, err = snapshot.Save(ctx, source, file)
	return file, err
}

func (rec *record) putBack(ctx context.Context) error {
	if rec.OldDataLost() {
		return fmt.Errorf("the old data is no longer in %s; move it back there, and run the command again", rec.Dirs[0].Keep)
	}
	if err := rec.ensureStopped(ctx); err != nil {
		return err
	}
	return rec.PutBack()
}
