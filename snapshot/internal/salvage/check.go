package salvage

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

var errChanged = errors.New("changed while it was read; stop its etcd first")

// task is work that runs while a database is checked.
type task = func(context.Context) error

func noTask(context.Context) error { return nil }

// check reads the whole of a database that is at rest, and gives its records to s. It runs a task concurrently, since a
// copy or a hash takes about as long.
//
// A bad sector fails both. Only the check's error says that the database is corrupt, which lets withFiles try another,
// so the check always runs to its end.
func (db *database) check(ctx context.Context, s *scan, concurrently task) error {
	group, whileSound := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer db.checked.Store(true)
		return s.read(ctx, db.tx)
	})
	concurrentErr := concurrently(whileSound)
	checkErr := group.Wait()
	if db.tx.Stale() {
		return fmt.Errorf("%s %w", db.path, errChanged)
	}
	return cmp.Or(checkErr, concurrentErr)
}

func (r *replay) checksHash() bool { return r.files.db.hash != nil && !r.src.SkipHashCheck }

// checkHash reads a snapshot file once, and gives its database to dst.
func (r *replay) checkHash(ctx context.Context, dst io.Writer, step func(n int64)) error {
	db, verifier := r.files.db, boltfile.NewHashVerifier()
	if err := fileio.Copy(ctx, dst, io.NewSectionReader(db.file, 0, db.tx.Size()), verifier, step); err != nil {
		return err
	}
	if _, err := io.Copy(verifier, io.NewSectionReader(db.file, db.tx.Size(), db.hashEnd-db.tx.Size())); err != nil {
		return err
	}
	_, err := verifier.Finish()
	return err
}

// scan is one reading of every pair in a database.
type scan struct {
	live   *keyspace.LiveKeys
	ledger *keyspace.Ledger
	// repair, if set, changes the records before they are seen.
	repair *repair
	// malformed is the first record that cannot be parsed. The log may yet replace it.
	malformed error
	rec       keyspace.Record
}

// newScan is for a database that has no log to be compared with.
func newScan(live *keyspace.LiveKeys, db *database) *scan {
	return &scan{live: live, ledger: keyspace.NewLedger(db.compacted(), db.revision, 0)}
}

func (s *scan) read(ctx context.Context, tx *boltfile.Tx) error {
	if err := tx.Check(ctx, s.take); err != nil {
		return err
	}
	for _, flaw := range tx.Flaws() {
		var revision int64
		if flaw.Bucket == keyBucket {
			revision, _ = keyspace.ParseRevision(flaw.From)
		}
		if !s.repair.drops(revision) {
			s.ledger.Faultf(revision, "%s", flaw.What)
		}
	}
	if s.repair.rewinds() {
		for _, id := range s.repair.rewind.Leases {
			s.ledger.SeeLease(id)
		}
	}
	return tx.EachBucket(func(name string) {
		s.checkName(name, "key", "meta", "lease", "alarm", "auth", "authUsers", "authRoles", "cluster", "members")
	})
}

func (s *scan) take(bucket string, k, v []byte) error {
	var message proto.Message
	switch bucket {
	case keyBucket:
		return s.takeRecord(k, v)
	case "lease":
		message = &leasepb.Lease{}
	case "authRoles":
		message = &authpb.Role{}
	case "meta", "auth":
		s.checkName(string(k), "consistent_index", "finishedCompactRev", "scheduledCompactRev", "authEnabled", "authRevision")
		return nil
	default:
		return nil
	}
	if proto.Unmarshal(v, message) != nil {
		return boltfile.Corrupt("its record %.40q in bucket %s is malformed", k, bucket)
	}
	if l, ok := message.(*leasepb.Lease); ok {
		if len(k) != 8 || int64(binary.BigEndian.Uint64(k)) != l.ID {
			s.ledger.Faultf(0, "lease %x is filed under %.8x", l.ID, k)
		}
		s.live.SeeLease(l.ID)
		s.ledger.SeeLease(l.ID)
		s.ledger.SeeTTL(l.ID, l.TTL)
	}
	return nil
}

func (s *scan) takeRecord(k, v []byte) error {
	err := keyspace.ParseRecord(&s.rec, k, v)
	switch {
	case s.repair.drops(s.rec.Revision):
		return nil
	case err != nil && s.rec.Revision > 0:
		s.malformed = cmp.Or(s.malformed, err)
		s.ledger.Faultf(s.rec.Revision, "%v", err)
		return nil
	case err != nil:
		return err
	}
	if err := s.repair.fixRecord(k, &s.rec); err != nil {
		return err
	}
	if keyspace.HasBrokenEnvelope(s.rec.Value) {
		s.ledger.Faultf(s.rec.Revision, "the Kubernetes object %.100q at revision %d is torn", s.rec.Key, s.rec.Revision)
	}
	s.ledger.See(&s.rec)
	s.live.See(k, &s.rec)
	return nil
}

// checkName finds a bucket or key whose name is one byte away from one of etcd's. etcd would treat it as absent.
func (s *scan) checkName(name string, known ...string) {
	for _, right := range known {
		wrong := 0
		for i := 0; len(name) == len(right) && i < len(name); i++ {
			if name[i] != right[i] {
				wrong++
			}
		}
		if wrong == 1 {
			s.ledger.Faultf(0, "it has %q in place of %q", name, right)
		}
	}
}
