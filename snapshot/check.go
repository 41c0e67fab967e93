package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/flow"
	"github.com/requorum/requorum/snapshot/internal/snapfile"
)

var errChanged = errors.New("changed while it was read; stop its etcd first")

// check reads the whole of a database that is at rest, and gives its records to
// live. Meanwhile it runs beside, since each takes about as long.
//
// A bad sector fails both. Only the check's error says that the database is
// corrupt, which lets withFiles try another, so the check always runs to its end.
func (db *database) check(ctx context.Context, live *liveKeys, beside func(context.Context) error) error {
	group, whileSound := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer db.checked.Store(true)
		return db.tx.Check(ctx, func(bucket string, k, v []byte) error { return checkPair(live, bucket, k, v) })
	})
	besideErr := beside(whileSound)
	checkErr := group.Wait()
	if db.tx.Stale() {
		return fmt.Errorf("%s %w", db.path, errChanged)
	}
	return cmp.Or(checkErr, besideErr)
}

func checkPair(live *liveKeys, bucket string, k, v []byte) error {
	var message proto.Message
	switch bucket {
	case keyBucket:
		return live.take(k, v)
	case "lease":
		message = &leasepb.Lease{}
	case "authRoles":
		message = &authpb.Role{}
	default:
		return nil
	}
	if proto.Unmarshal(v, message) != nil {
		return boltfile.Corrupt("its record %.40q in bucket %s is malformed", k, bucket)
	}
	if l, ok := message.(*leasepb.Lease); ok {
		live.noteLease(l.ID)
	}
	return nil
}

func (r *replay) checksHash() bool { return r.files.db.hash != nil && !r.src.SkipHashCheck }

// checkHash reads a snapshot file once, and gives its database to dst.
func (r *replay) checkHash(ctx context.Context, dst io.Writer, step func(n int64)) error {
	db, verifier := r.files.db, snapfile.NewVerifier()
	const rest = 1 << 62
	if err := flow.Copy(ctx, dst, io.NewSectionReader(db.file, 0, db.tx.Size()), verifier, step); err != nil {
		return err
	}
	if _, err := io.Copy(verifier, io.NewSectionReader(db.file, db.tx.Size(), rest)); err != nil {
		return err
	}
	_, err := verifier.Finish()
	return err
}
