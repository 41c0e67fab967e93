package salvage

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

const keyBucket = "key"

// database is one of a member's bbolt files, with what its small buckets say.
// With a nil file it is the empty state from which a cluster is founded.
type database struct {
	path string
	file *os.File
	tx   *boltfile.Tx
	// hash is the one that ends a snapshot file.
	hash    []byte
	hashEnd int64
	// repair, if set, corrects what is read, and the copy. It has been applied to the fields below.
	repair *repair
	// checked says that check has finished reading the file.
	checked atomic.Bool

	applied                        Position // the term is 0 before etcd 3.5
	revision                       int64
	compactedTo, compactingTo      int64
	clusterVersion, storageVersion string
	authRevision                   uint64
	hasData                        bool
	members                        membership
	alarms                         alarms
	accounts                       accounts
	// badMembership says that etcd may not start on the stored member list. A restore replaces that list.
	badMembership bool
}

func emptyDatabase() *database {
	return &database{
		revision: 1, members: newMembership(), alarms: alarms{}, accounts: accounts{users: map[string]account{}},
	}
}

// openDatabase returns a *boltfile.CorruptError for a fault in the file.
func openDatabase(ctx context.Context, path string) (*database, error) {
	return readDatabase(ctx, path, boltfile.New)
}

// readDatabase is openDatabase with a reader that may choose the older header.
func readDatabase(ctx context.Context, path string, reader func(*os.File) *boltfile.File) (*database, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, boltfile.Corrupt("it is not a regular file")
	}
	if info.Size() == 0 {
		return nil, os.ErrNotExist
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var db *database
	err = reader(file).View(ctx, func(tx *boltfile.Tx) error {
		db = emptyDatabase()
		db.path, db.file, db.tx = path, file, tx
		return db.load()
	})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return db, nil
}

// compacted returns the oldest revision that is whole. A compaction that has begun counts as done.
func (db *database) compacted() int64 { return max(db.compactedTo, db.compactingTo) }

func (db *database) close() {
	if db.file != nil {
		_ = db.file.Close()
	}
}

func (db *database) load() error {
	for _, bucket := range []string{"meta", "cluster", "members", "members_removed", "alarm", "auth", "authUsers"} {
		err := db.tx.Each(bucket, func(k, v []byte) error {
			if !db.take(bucket, k, v) {
				return boltfile.Corrupt("its record %.40q in bucket %s is malformed", k, bucket)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, bucket := range []string{keyBucket, "lease", "authRoles"} {
		last, err := db.tx.LastKey(bucket)
		if err != nil {
			return err
		}
		db.hasData = db.hasData || last != nil
		if last != nil && bucket == keyBucket {
			var ok bool
			if db.revision, ok = keyspace.ParseRevision(last); !ok {
				return boltfile.Corrupt("its last record has the malformed revision %.40q", last)
			}
		}
	}
	db.revision = max(db.revision, db.compactedTo, db.compactingTo)
	db.hasData = db.hasData || db.revision > 1 || len(db.accounts.users) > 0
	return nil
}

// take loads one record of a small bucket, and reports whether it is well formed.
func (db *database) take(bucket string, k, v []byte) (ok bool) {
	switch bucket {
	case "members":
		var m storedMember
		ok = json.Unmarshal(v, &m) == nil
		db.members.current[m.ID] = m.member()
		db.badMembership = db.badMembership || string(k) != strconv.FormatUint(m.ID, 16)
		return ok
	case "members_removed":
		id, err := strconv.ParseUint(string(k), 16, 64)
		db.members.removed[id] = true
		return err == nil
	case "alarm":
		var a pb.AlarmMember
		ok = proto.Unmarshal(k, &a) == nil
		db.alarms[Alarm{a.MemberID, a.Alarm.String()}] = true
		return ok
	case "authUsers":
		var u authpb.User
		ok = proto.Unmarshal(v, &u) == nil
		db.accounts.load(&u)
		return ok
	}
	switch bucket + "/" + string(k) {
	case "meta/consistent_index":
		db.applied.Index, ok = keyspace.ParseCounter(v)
	case "meta/term":
		db.applied.Term, ok = keyspace.ParseCounter(v)
	case "meta/confState":
		db.badMembership, ok = db.badMembership || !json.Valid(v), true
	case "meta/finishedCompactRev":
		db.compactedTo, ok = keyspace.ParseRevision(v)
	case "meta/scheduledCompactRev":
		db.compactingTo, ok = keyspace.ParseRevision(v)
	case "meta/storageVersion":
		db.storageVersion, ok = minorVersion(string(v))
	case "cluster/clusterVersion":
		db.clusterVersion, ok = minorVersion(string(v))
	case "auth/authEnabled":
		db.accounts.enabled, ok = bytes.Equal(v, []byte{1}), true
	case "auth/authRevision":
		db.authRevision, ok = keyspace.ParseCounter(v)
		db.hasData = db.hasData || db.authRevision > 1
	default:
		ok = true
	}
	return ok
}

func (db *database) String() string {
	if db.file == nil {
		return "an empty database"
	}
	return fmt.Sprintf("the database %s", db.path)
}

// scan visits the records from the oldest on. It works while etcd runs.
func (db *database) scan(ctx context.Context, visit func(*keyspace.Record) error) error {
	if db.file == nil {
		return nil
	}
	var r keyspace.Record
	return boltfile.New(db.file).Scan(ctx, keyBucket, func(k, v []byte) error {
		if err := keyspace.ParseRecord(&r, k, v); err != nil {
			return err
		}
		return visit(&r)
	})
}
