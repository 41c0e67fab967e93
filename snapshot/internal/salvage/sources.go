package salvage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/merge"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// sources is the open files of a salvage, all of one history.
type sources struct {
	logs []*raftlog.Log
	// databases has the members' first.
	databases []*image
	// members counts the sources that have a log, or should.
	members       int
	serverVersion string
	// faults are those of the files that are not among the databases.
	faults, warnings []string

	closers []func()
}

// image is a database that may be damaged.
type image struct {
	*merge.Database
	path   string
	mapped *boltfile.Image
	// headers are the file's first pages, as they were when it was opened.
	headers []byte
	// received says that it is a snapshot from the leader, and spare that it is one of Options.Spares.
	received, spare bool
	// proven says that the database lies beside the log, or shares a record with one that is of the history.
	proven bool
	// badHash says that a snapshot file does not match its hash.
	badHash bool
}

func (s *sources) close() {
	for _, closer := range s.closers {
		closer()
	}
}

func (s *sources) open(ctx context.Context, options Options) error {
	for _, src := range options.Sources {
		if s.serverVersion = cmp.Or(s.serverVersion, src.ServerVersion); src.File != "" {
			continue
		}
		if err := s.openMember(ctx, src); err != nil {
			return err
		}
	}
	for _, src := range options.Sources {
		if src.File == "" {
			continue
		}
		err := s.openDatabase(ctx, &image{path: src.File}, src.name(), false)
		if isCorrupt(err) {
			return fileio.Badf("%s cannot be salvaged: %v", src.name(), err)
		} else if err != nil {
			return fileio.BadIfUnreadable(err)
		}
	}
	for _, spare := range options.Spares {
		// A spare that cannot be read is as good as none.
		_ = s.openDatabase(ctx, &image{path: spare.File, spare: true}, spare.name(), false)
	}
	if len(s.databases) == 0 && len(s.logs) == 0 {
		return fileio.Badf("%s holds no etcd data that can be read. %s",
			options.Sources[0].name(), strings.Join(s.faults, " "))
	}
	return ctx.Err()
}

func (s *sources) openMember(ctx context.Context, src Source) error {
	s.members++
	name := cmp.Or(src.name(), src.Dirs.WAL)
	log, err := raftlog.Read(ctx, src.Dirs.walDir())
	if err != nil {
		return fileio.BadIfUnreadable(err)
	}
	s.closers = append(s.closers, log.Close)
	for _, other := range s.logs {
		if why, err := raftlog.Conflict(ctx, other, log); why != "" || err != nil {
			return cmp.Or(err, ofAnotherHistory(name, why))
		}
	}
	for _, fault := range log.Faults {
		s.faults = append(s.faults, fmt.Sprintf("The log %s.",
			strings.Replace(fault.What, src.Dirs.walDir(), name+"/wal", 1)))
	}
	if log.Exists() {
		s.logs = append(s.logs, log)
	}
	if src.Dirs.Member == "" {
		return nil
	}
	f := files{dirs: src.Dirs}
	received, err := f.snapFiles(".snap.db")
	if err != nil {
		return fileio.BadIfUnreadable(err)
	}
	for _, path := range append([]string{f.mainDatabase()}, received...) {
		label := name + "/snap/" + filepath.Base(path)
		switch err := s.openDatabase(ctx, &image{path: path, received: path != f.mainDatabase()}, label, true); {
		case errors.Is(err, fs.ErrNotExist):
			s.faults = append(s.faults, fmt.Sprintf("The database %s is missing.", label))
		case isCorrupt(err):
			s.faults = append(s.faults, fmt.Sprintf("The database %s is broken: %v.", label, err))
		case err != nil:
			return fileio.BadIfUnreadable(err)
		}
	}
	return nil
}

func mapImage(path string) (*boltfile.Image, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, boltfile.Corrupt("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return boltfile.MapImage(file)
}

func (s *sources) readImage(ctx context.Context, db *image, name string) (err error) {
	if db.mapped, err = mapImage(db.path); err != nil {
		return err
	}
	s.closers, db.headers = append(s.closers, db.mapped.Close), bytes.Clone(db.currentHeaders())
	db.Database, err = merge.Read(ctx, name, db.mapped)
	return err
}

func (s *sources) openDatabase(ctx context.Context, db *image, name string, ofMember bool) error {
	if err := s.readImage(ctx, db, name); err != nil {
		return err
	}
	if db.OfMember = ofMember; !ofMember {
		db.badHash = failsItsHash(ctx, db)
	}
	if why := s.conflict(db); why != "" {
		return ofAnotherHistory(name, why)
	}
	s.databases = append(s.databases, db)
	return nil
}

func (db *image) currentHeaders() []byte {
	return db.mapped.Bytes[:min(len(db.mapped.Bytes), 2*db.mapped.PageSize)]
}

func (s *sources) checkUnchanged() error {
	for _, db := range s.databases {
		if !bytes.Equal(db.headers, db.currentHeaders()) {
			return fmt.Errorf("%s %w", db.Name, errChanged)
		}
	}
	return nil
}

// failsItsHash is false for a file that has no hash, or has lost it with its end.
func failsItsHash(ctx context.Context, db *image) bool {
	shape, err := boltfile.MeasureSnapshot(ctx, db.path, db.Name)
	if err != nil || shape.Hash == nil {
		return false
	}
	verifier := boltfile.NewHashVerifier()
	_, _ = io.Copy(verifier, bytes.NewReader(db.mapped.Bytes[:shape.HashEnd])) // neither can fail
	_, err = verifier.Finish()
	return err != nil
}

// damage has a sentence for each damaged file.
func (s *sources) damage() []string {
	const shown = 3
	sentences := slices.Clone(s.faults)
	for _, db := range s.databases {
		faults := db.Faults()
		if db.badHash {
			faults = append(faults, "it does not match the SHA-256 hash at its end")
		}
		if len(faults) > shown {
			faults = append(faults[:shown:shown], "and "+english.Plural(len(faults)-shown, "more fault", ""))
		}
		if len(faults) > 0 && !db.spare {
			sentences = append(sentences, fmt.Sprintf("The database %s is damaged: %s.", db.Name, strings.Join(faults, "; ")))
		}
	}
	return sentences
}
