package engine

import (
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/snap"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// Follow writes the log and the raft snapshot that a learner has once its leader has sent it this database.
func (db *DB) Follow(snapDir, walDir string, clusterID, learnerID uint64) (err error) {
	cluster := membership.NewCluster(db.log)
	cluster.SetBackend(schema.NewMembershipBackend(db.log, db.backend))
	cluster.UnsafeLoad()
	if own := cluster.Member(types.ID(learnerID)); own == nil || !own.IsLearner {
		return fmt.Errorf("the database has no learner %x", learnerID)
	}
	roles := &raftpb.ConfState{}
	for _, m := range cluster.Members() {
		if m.IsLearner {
			roles.Learners = append(roles.Learners, uint64(m.ID))
		} else {
			roles.Voters = append(roles.Voters, uint64(m.ID))
		}
	}
	index, term := schema.ReadConsistentIndex(db.backend.ReadTx())
	if term == 0 {
		return errors.New("the database does not record the term of its last entry")
	}
	identity, err := proto.Marshal(&pb.Metadata{NodeID: &learnerID, ClusterID: &clusterID})
	if err != nil {
		return err
	}
	log, err := wal.Create(db.log, walDir, identity)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	return errors.Join(
		snap.New(db.log, snapDir).SaveSnap(&raftpb.Snapshot{
			Data:     etcdserver.GetMembershipInfoInV2Format(db.log, cluster),
			Metadata: &raftpb.SnapshotMetadata{Index: &index, Term: &term, ConfState: roles},
		}),
		log.SaveSnapshot(&walpb.Snapshot{Index: &index, Term: &term, ConfState: roles}),
		log.Save(&raftpb.HardState{Term: &term, Commit: &index}, nil),
	)
}
