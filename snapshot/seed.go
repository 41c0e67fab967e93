package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/requorum/requorum/snapshot/internal/engine"
	"github.com/requorum/requorum/snapshot/internal/flow"
	"github.com/requorum/requorum/snapshot/internal/snapfile"
)

// oldestSeedableMinor is the first with no v2 keys, which the database would lack.
const oldestSeedableMinor = 6

// SeedLearner makes the member directory of a learner that has been added and
// never started, from the stream of a voter's Snapshot call. The learner then
// needs only the log from its leader. It takes etcd 3.6 or later. The directory
// must not exist, and appears complete and synced or not at all.
func SeedLearner(ctx context.Context, stream io.Reader, memberDir string, clusterID, learnerID uint64) error {
	work, err := stage(memberDir)
	if err != nil {
		return err
	}
	defer discard(work)
	built := Dirs{Member: filepath.Join(work, "member")}
	path := filepath.Join(built.snapDir(), "db")
	if err := receiveDatabase(ctx, stream, path); err != nil {
		return fmt.Errorf("receive the database: %w", err)
	}
	db, err := openDatabase(ctx, path)
	if err != nil {
		return err
	}
	if db.close(); !atLeast(db.clusterVersion, oldestSeedableMinor) || atLeast(db.clusterVersion, newestMinor+1) {
		return fmt.Errorf("a learner of etcd %q cannot be seeded", db.clusterVersion)
	}
	if err := engine.Edit(path, func(db *engine.DB) error { return db.Follow(built.snapDir(), built.walDir(), clusterID, learnerID) }); err != nil {
		return err
	}
	return publish(built.Member, memberDir)
}

// receiveDatabase checks the hash at the end of a snapshot, and writes the rest.
func receiveDatabase(ctx context.Context, stream io.Reader, path string) (err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var size int64
	verifier := snapfile.NewVerifier()
	if err := flow.Copy(ctx, flow.NewFile(file), stream, verifier, func(n int64) { size += n }); err != nil {
		return err
	}
	if _, err := verifier.Finish(); err != nil {
		return err
	}
	return file.Truncate(size - sha256.Size)
}
