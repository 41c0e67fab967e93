package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/requorum/requorum/snapshot/internal/bad"
)

// DefaultBump is how far RestoreMember moves the revision unless told otherwise.
const DefaultBump = 1_000_000_000

// MemberTarget is one member of a new cluster. Its fields are the flags of
// etcdutl snapshot restore.
type MemberTarget struct {
	// Name is "default" if empty.
	Name string
	// DataDir is Name + ".etcd" if empty. It may exist, if it is empty.
	DataDir string
	// WALDir is DataDir/member/wal if empty.
	WALDir string
	// PeerURLs is http://localhost:2380 if empty.
	PeerURLs []string
	// InitialCluster is "name=URL,...", or empty for this member alone.
	InitialCluster string
	// Token is "etcd-cluster" if empty.
	Token string
	// Bump is added to the revision, which is then marked compacted. Nil means
	// DefaultBump. Zero does neither, and keeps the history of every key.
	Bump *int64
}

// RestoreMember does the job of etcdutl snapshot restore, and gives the same
// cluster and member IDs, so that restores of one source on several hosts make
// one cluster. It is a function of its own because Target is a one-member
// cluster with no defaults.
//
// Unlike etcdutl it takes a raw database or a disk, checks every page, and
// clears alarms, shrinking a database that raised NOSPACE. With a bump it also
// drops reserved keys. Salvage.Digest is left empty. A failure leaves nothing.
func RestoreMember(ctx context.Context, src Source, dst MemberTarget) (Restored, error) {
	t := newborn{unhashed: true, Target: Target{
		Name: cmp.Or(dst.Name, "default"), PeerURLs: dst.PeerURLs, Token: cmp.Or(dst.Token, "etcd-cluster"),
		Bump: *cmp.Or(dst.Bump, new(int64(DefaultBump))), QuotaBytes: -1,
	}}
	if len(t.PeerURLs) == 0 {
		t.PeerURLs = []string{"http://localhost:2380"}
	}
	dataDir := cmp.Or(dst.DataDir, t.Name+".etcd")
	t.Dirs = Dirs{Member: filepath.Join(dataDir, "member"), WAL: dst.WALDir}
	t.cluster, t.keepHistory = cmp.Or(dst.InitialCluster, soleMember(t.Name, t.PeerURLs)), t.Bump == 0
	if err := checkEmpty(dataDir, t.Dirs); err != nil {
		return Restored{}, err
	}
	made := append(missingParents(t.Dirs.walDir()), missingParents(t.Dirs.Member)...)
	restored, err := restore(ctx, src, t)
	if err != nil {
		for _, dir := range made {
			_ = os.Remove(dir) // only if it is empty
		}
	}
	return restored, err
}

// checkEmpty lets a mount point pass, and what a killed attempt left.
func checkEmpty(dataDir string, d Dirs) error {
	entries, err := os.ReadDir(dataDir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, fs.ErrPermission):
		return bad.Errorf("cannot use %s as the data directory: %w", dataDir, err)
	case err != nil:
		return err
	}
	for _, e := range entries {
		staged := strings.HasPrefix(e.Name(), stagePrefix(d.Member)) || strings.HasPrefix(e.Name(), stagePrefix(d.walDir()))
		if !staged && e.Name() != "lost+found" {
			return bad.Errorf("the data directory %s is not empty, since it holds %q; move it aside or choose another", dataDir, e.Name())
		}
	}
	return nil
}

// missingParents lists the directories above path that do not exist, deepest first.
func missingParents(path string) (dirs []string) {
	for dir := filepath.Dir(filepath.Clean(path)); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		dirs = append(dirs, dir)
	}
	return dirs
}
