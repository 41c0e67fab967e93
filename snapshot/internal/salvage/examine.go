package salvage

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// Examine describes a member's files, which may be in use.
func Examine(ctx context.Context, d Dirs) (Disk, error) {
	// A running etcd can purge, cut or replace files between two reads. Real
	// damage is still there on the next look.
	const maxAttempts = 5
	var before []string
	for attempt := 1; ; attempt++ {
		var disk Disk
		err := withFiles(ctx, d, func(f *files) (err error) {
			disk, err = f.examine(ctx)
			return err
		})
		if err != nil {
			return Disk{}, fmt.Errorf("examine %s: %w", d.Member, err)
		}
		faults := slices.Concat(disk.Damage, disk.Doubts)
		if len(faults) == 0 || slices.Equal(faults, before) || attempt == maxAttempts {
			return disk, nil
		}
		before = faults
	}
}

func (f *files) commitIndex() uint64 { return max(f.log.Commit, f.db.applied.Index) }

func (f *files) wholeLog() bool {
	unbroken := len(f.later) == 0 && f.log.Hidden == 0
	return f.log.Exists() && unbroken && f.span.Base <= f.log.RestoredAt && f.span.Last() >= f.commitIndex()
}

func (f *files) examine(ctx context.Context) (Disk, error) {
	if !f.present {
		return Disk{}, nil
	}
	e := examination{files: f}
	if err := e.readState(ctx); err != nil {
		return Disk{}, err
	}
	if err := e.readLog(ctx); err != nil {
		return Disk{}, err
	}
	if err := e.readOldestKeys(ctx); err != nil {
		return Disk{}, err
	}
	e.describeKubernetes()
	if e.unusable && len(e.Members) == 0 {
		e.Members = f.lastMembership(ctx).list()
	}
	var err error
	e.Fingerprint, err = json.Marshal(e.history)
	return e.Disk, err
}

type examination struct {
	Disk
	*files
	history           history
	inDatabase, inLog keyspace.KubernetesSigns
}

// readState fills in what the disk says at the end of its log.
func (e *examination) readState(ctx context.Context) error {
	db := e.db
	e.Disk = Disk{
		Present: true, Unusable: e.unusable, ClusterID: e.log.ClusterID, MemberID: e.log.MemberID,
		Last: e.last(), CommitIndex: e.commitIndex(), AppliedIndex: db.applied.Index,
		Revision: db.revision, HasData: db.hasData, WholeLog: e.wholeLog(),
		CompactedRevision: db.compacted(),
		// An entry moves the revision by one at most.
		RevisionBound:  db.revision + int64(e.highestIndex()-db.applied.Index+e.log.Hidden),
		ClusterVersion: db.clusterVersion, StorageVersion: db.storageVersion,
	}
	if n := len(e.log.Spans); n > 0 {
		span := e.log.Spans[n-1]
		e.LogEnd = Position{span.Term(span.Last()), span.Last()}
	}
	members, known, err := e.knownMembership()
	if err != nil {
		return err
	}
	if db.file != nil {
		info, err := db.file.Stat()
		if err != nil {
			return err
		}
		e.DBBytes = info.Size()
	}
	committed := members.clone()
	err = e.eachCommand(ctx, e.span, min(known, db.applied.Index), func(entry raftlog.Entry, c raftlog.Command) error {
		if entry.Index > known {
			members.apply(c, db.members)
			if entry.Index <= e.CommitIndex {
				committed.apply(c, db.members)
			}
		}
		if entry.Index > db.applied.Index {
			db.alarms.apply(c.Request.GetAlarm())
			db.accounts.apply(c.Request)
			if version, ok := clusterVersionSet(c); ok {
				e.ClusterVersion = version
			}
		}
		return nil
	})
	e.Members, e.Removed = members.list(), members.removed[e.MemberID]
	e.Alarms, e.AuthEnabled, e.RootUsers = db.alarms.list(), db.accounts.enabled, db.accounts.rootUsers()
	if err == nil && !atLeast(e.ClusterVersion, 6) {
		e.V2Keys, err = e.countV2Keys(ctx)
	}
	e.Damage, e.Lossless, e.Doubts, e.Notes = e.damage, e.lossless(), e.doubts, e.notes

	e.history = newHistory(e.span, e.Last.Term, e.Last.Index, e.CommitIndex)
	e.history.Members, e.history.Removed = lowestIDs(committed.current), lowestIDs(committed.removed)
	return err
}

func clusterVersionSet(c raftlog.Command) (string, bool) {
	if c.V2 != nil && c.V2.Path == "/0/version" && c.V2.Method == "PUT" {
		return minorVersion(c.V2.Value)
	}
	if set := c.Request.GetClusterVersionSet(); set != nil {
		return minorVersion(set.Ver)
	}
	return "", false
}

// readLog goes through every entry, the applied ones too.
func (e *examination) readLog(ctx context.Context) error {
	var outline raftlog.Outline
	for _, span := range e.log.Spans {
		err := e.log.Each(ctx, span, 0, func(entry raftlog.Entry) (err error) {
			var c raftlog.Command
			if outline.Read(entry) {
				c.ID = outline.ID
			} else if c, err = entry.Command(); err != nil {
				return fmt.Errorf("%s: %w", e.dirs.walDir(), err)
			} else {
				outline.Describe(c.Request)
			}
			e.history.seeEntry(span, entry, c)
			e.countWrites(c.Request, &outline)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// countWrites is given a nil r for a request that the outline describes in full.
func (e *examination) countWrites(r *pb.InternalRaftRequest, outline *raftlog.Outline) {
	grant := r.GetLeaseGrant()
	if len(outline.Puts) > 0 || grant != nil || r.GetAuthUserAdd() != nil || r.GetAuthRoleAdd() != nil {
		e.HasData = true
	}
	usersLease := grant != nil && !keyspace.IsReservedLease(grant.ID)
	counts := usersLease || raftlog.ChangesAuth(r)
	for _, put := range outline.Puts {
		e.inLog.See(put.Key, put.Value)
		counts = counts || !keyspace.IsReservedKey(put.Key)
	}
	for _, ends := range outline.Deletes {
		counts = counts || !keyspace.IsReservedRange(ends[0], ends[1])
	}
	if counts {
		e.Writes++
	}
}

// readOldestKeys reads the start of the key bucket, and goes further only in
// Kubernetes data whose markers have been rewritten or do not exist.
func (e *examination) readOldestKeys(ctx context.Context) error {
	const budgetBytes, recordOverhead = 32 << 20, 64
	if e.db.file == nil {
		return nil
	}
	e.inDatabase = e.inLog.WithoutNamespaces()
	keys := &oldestKeys{Applied: e.AppliedIndex, Revision: e.Revision, Through: e.Revision, CompactedTo: e.db.compactedTo}
	spent := 0
	err := e.db.scan(ctx, func(r *keyspace.Record) error {
		if !r.Deleted && len(r.Key) > 0 {
			keys.see(&r.KeyValue)
		}
		e.inDatabase.SeeRecord(r)
		if spent += recordOverhead + len(r.Key) + len(r.Value); spent > budgetBytes && !e.inDatabase.Incomplete() {
			keys.Through = min(keys.Through, r.Revision-1)
			return boltfile.ErrStop
		}
		return nil
	})
	if err != nil {
		return err
	}
	// A compaction may have begun during the scan.
	e.history.Keys = keys
	return boltfile.New(e.db.file).View(ctx, func(tx *boltfile.Tx) error {
		now := emptyDatabase()
		now.tx = tx
		err := now.load()
		keys.CompactingTo = max(now.compactingTo, now.compactedTo)
		return err
	})
}

// describeKubernetes joins what the database and the log have shown.
func (e *examination) describeKubernetes() {
	cluster, found := e.inDatabase.Cluster()
	if !found {
		cluster, found = e.inLog.Cluster()
	}
	e.Kubernetes, e.KubernetesPrefix = found, cluster.Prefix
	e.KubernetesUID, e.KubernetesDigest = cluster.UID, cluster.Digest
	e.KubeadmConfig = e.inDatabase.KubeadmConfig || e.inLog.KubeadmConfig
}

// ExamineFile describes a snapshot file or a raw database.
func ExamineFile(ctx context.Context, path string) (disk Disk, err error) {
	if path == "" {
		return Disk{}, fileio.Badf("no snapshot file was given")
	}
	err = withSource(ctx, Source{File: path}, func(f *files) (err error) {
		disk, err = f.examine(ctx)
		return err
	})
	return disk, err
}
