// Package salvage gets the data out of a member's disk or a snapshot file, which it only ever reads.
//
// It chooses a base database and the span of the WAL that follows it (base.go), describes them (examine.go,
// damage.go), checks the base against the WAL (verify.go, crosscheck.go), replays the WAL onto a copy (replay.go), and
// writes the copy out (restore.go, save.go). A check that fails sends the work back to base.go, for another base.
//
// Where one source is not enough, combine.go starts from several.
package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// ErrNeedVersion says that a logged request cannot be replayed without Source.ServerVersion.
var ErrNeedVersion = errors.New("the exact etcd release is needed")

// ErrDamaged is wrapped by the error for a source that can be used only with Source.AcceptDamage.
var ErrDamaged = errors.New("is damaged")

// Source is a disk to replay, or a snapshot file.
type Source struct {
	// Dirs is only ever read. Its etcd should be stopped.
	Dirs Dirs `json:"dirs"`
	// File takes the place of Dirs: a plain snapshot, or a copy of a member's
	// database. It is only ever read.
	File string `json:"file,omitempty"`
	// Label, if set, stands for the source in errors.
	Label string `json:"label,omitempty"`
	// SkipHashCheck uses a File whose hash does not match. Its structure is
	// still checked.
	SkipHashCheck bool `json:"skipHashCheck,omitempty"`
	// TempDir is where Audit, Inspect, List and Values replay a log, on a copy of the
	// database. It is empty for the system's temporary directory.
	TempDir string `json:"tempDir,omitempty"`
	// AcceptDamage keeps what is left of a source whose damage loses writes, or may.
	AcceptDamage bool `json:"acceptDamage"`
	// ServerVersion is the release that wrote the disk, such as "3.5.36". It may
	// be empty; see ErrNeedVersion.
	ServerVersion string `json:"serverVersion,omitempty"`
	// Progress, if set, is told how many bytes of the work are done.
	Progress func(done, total int64) `json:"-"`
}

func (s Source) name() string { return cmp.Or(s.Label, s.File, s.Dirs.Member) }

// Dirs locates one member's files.
type Dirs struct {
	// Member holds snap/. It is normally <data-dir>/member, but may have been renamed.
	Member string `json:"member"`
	// WAL is empty for Member/wal.
	WAL string `json:"wal,omitempty"`
}

func (d Dirs) snapDir() string { return filepath.Join(d.Member, "snap") }

func (d Dirs) walDir() string { return cmp.Or(d.WAL, filepath.Join(d.Member, "wal")) }

// within returns path relative to dir, if it is dir or lies beneath it.
func within(path, dir string) (string, bool) {
	path, errPath := filepath.Abs(path)
	dir, errDir := filepath.Abs(dir)
	rel, err := filepath.Rel(dir, path)
	return rel, errors.Join(errPath, errDir, err) == nil && filepath.IsLocal(rel)
}

func checkOutside(path string, src Source) error {
	if src.File != "" {
		in, errIn := os.Stat(src.File)
		if out, err := os.Stat(path); errIn == nil && err == nil && os.SameFile(in, out) {
			return fileio.Badf("%s is the source, which is only to be read; choose another place", path)
		}
		return nil
	}
	dirs := []string{src.Dirs.walDir()}
	if src.Dirs.Member != "" {
		dirs = append(dirs, src.Dirs.snapDir())
	}
	for _, dir := range dirs {
		if _, inside := within(path, dir); inside {
			return fileio.Badf("%s lies in %s, which is only to be read; choose another place", path, dir)
		}
	}
	return nil
}

// files is an open source: a base database, the WAL, and the damage found in them.
type files struct {
	// dirs is zero for a snapshot file, whose log is empty.
	dirs Dirs
	db   *database
	log  *raftlog.Log
	// span is the part of the WAL that holds or adjoins the database's consistent index. Its entries past that index are
	// the tail to replay.
	span *raftlog.Span
	// later are the spans that cannot be reached from the database.
	later []*raftlog.Span

	present, unusable bool
	// joined says that the log is that of several members, and the database any of theirs or a backup. dirs is zero.
	joined bool
	// lossy says that some of the damage loses writes, or may.
	lossy                 bool
	damage, doubts, notes []string
}

func (f *files) mainDatabase() string { return filepath.Join(f.dirs.snapDir(), "db") }

// fromLeader reports whether the best database is a snapshot that the member
// received and had not yet put in place.
func (f *files) fromLeader() bool {
	return f.db.file != nil && !f.joined && f.db.path != f.mainDatabase()
}

// snapFiles lists the files of snap/ that end in suffix, newest first.
func (f *files) snapFiles(suffix string) ([]string, error) {
	entries, err := os.ReadDir(f.dirs.snapDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var paths []string
	for _, e := range slices.Backward(entries) {
		if strings.HasSuffix(e.Name(), suffix) {
			paths = append(paths, filepath.Join(f.dirs.snapDir(), e.Name()))
		}
	}
	return paths, nil
}

// last returns the end of what can be salvaged.
func (f *files) last() Position {
	end := Position{f.span.Term(f.span.Last()), f.span.Last()}
	if applied := f.db.applied; end.Index <= applied.Index {
		if end.Index == applied.Index && end.Term > 0 {
			return end
		}
		return Position{max(end.Term, applied.Term), applied.Index}
	}
	return end
}

// highestIndex returns the highest index of which the disk has any trace.
func (f *files) highestIndex() uint64 {
	index := max(f.last().Index, f.log.Commit, f.log.Snapshot)
	for _, span := range f.later {
		index = max(index, span.Last())
	}
	return index
}

type commandVisitor func(raftlog.Entry, raftlog.Command) error

// eachCommand visits the decoded entries of a span past the index after.
func (f *files) eachCommand(ctx context.Context, span *raftlog.Span, after uint64, visit commandVisitor) error {
	return f.log.Each(ctx, span, after, func(e raftlog.Entry) error {
		c, err := e.Command()
		if err != nil {
			return fmt.Errorf("%s: %w", f.dirs.walDir(), err)
		}
		return visit(e, c)
	})
}

// eachInTail visits the entries that the database lacks.
func (f *files) eachInTail(ctx context.Context, visit commandVisitor) error {
	return f.eachCommand(ctx, f.span, f.db.applied.Index, visit)
}

// readable returns an error unless there is something to salvage.
func (f *files) readable() error {
	switch {
	case !f.present:
		return fileio.Badf("%s holds no etcd data", f.dirs.Member)
	case f.unusable:
		return fileio.Badf("%s cannot be used as it is; \"requorum snapshot salvage\" keeps what is left of it. %s",
			f.dirs.Member, strings.Join(f.damage, " "))
	}
	return nil
}
