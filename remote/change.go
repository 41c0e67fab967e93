package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"time"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/agent"
	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
)

// RestoreRequest holds the choices for Host.Restore.
type RestoreRequest = agent.RestoreRequest

// SnapshotRequest holds the choices for Host.LeaveSnapshot.
type SnapshotRequest = agent.SnapshotRequest

// Lock reserves the host until Close, and tells other runs that holder has it. It waits out a run that has died.
func (h *Host) Lock(ctx context.Context, holder string) error {
	if err := call(ctx, h, agent.Lock, holder); err != nil {
		return err
	}
	go func() {
		for call(context.Background(), h, agent.Heartbeat, wire.None{}) == nil {
			time.Sleep(time.Second / 2)
		}
	}()
	return nil
}

// WriteJournal replaces the run's journal, which Survey returns.
func (h *Host) WriteJournal(ctx context.Context, run string, content []byte) error {
	return call(ctx, h, agent.WriteJournal, agent.Journal{Run: run, Content: content})
}

// WriteEditJournal is WriteJournal for a rollout or an endpoint sync, and needs no lock.
// The journal lies apart from those of recoveries, where an older release does not look.
func (h *Host) WriteEditJournal(ctx context.Context, run string, journal []byte) error {
	return call(ctx, h, agent.WriteEditJournal, agent.Journal{Run: run, Content: journal})
}

// Fence stops etcd, and the control plane if asked, keeps them stopped across a reboot, and proves
// it by lock and port. It notes how it found them, so it comes before the run's other changes to etcd.
// If etcd runs on deleted files, those are first copied back into the data directory.
func (h *Host) Fence(ctx context.Context, run string, controlPlane bool) error {
	return call(ctx, h, agent.Fence, agent.FenceRequest{Run: run, Selector: h.selector, ControlPlane: controlPlane})
}

// Retire is Fence for an etcd that has left the cluster. It stops etcd even if it could not be started again.
func (h *Host) Retire(ctx context.Context, run string) error {
	return call(ctx, h, agent.Retire, agent.FenceRequest{Run: run, Selector: h.selector})
}

// StageBackup copies a database file to the host, checks the copy, and returns its path. It may come before Fence.
func (h *Host) StageBackup(ctx context.Context, run, path string, progress Progress) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	hash, sent := sha256.New(), &counter{total: info.Size(), progress: progress}
	req := agent.StageRequest{Run: run, Selector: h.selector, Bytes: info.Size()}
	staged, err := agent.StageBackup.Call(ctx, h.client, req, io.TeeReader(file, io.MultiWriter(hash, sent)))
	if err == nil && !bytes.Equal(staged.Hash, hash.Sum(nil)) {
		err = errors.New("the backup changed on its way to the host; run the command again")
	}
	return staged.Path, err
}

type counter struct {
	done, total int64
	progress    Progress
}

func (c *counter) Write(p []byte) (int, error) {
	c.done += int64(len(p))
	if c.progress != nil {
		c.progress(c.done, c.total)
	}
	return len(p), nil
}

// Restore replays the host's data into a new one-member cluster, staged beside it. Progress counts bytes.
func (h *Host) Restore(ctx context.Context, req RestoreRequest, progress Progress) (snapshot.Restored, error) {
	return agent.Restore.Call(ctx, h.client, req, progress)
}

// SetAside moves etcd's data out of its place, whole. It does so once per run.
func (h *Host) SetAside(ctx context.Context, run string) error {
	return call(ctx, h, agent.SetAside, run)
}

// Install moves the staged data into place.
func (h *Host) Install(ctx context.Context, run string) error {
	return call(ctx, h, agent.Install, run)
}

// WriteClusterID tells OpenShift's start script which cluster the host is about to join. It comes after SetAside.
func (h *Host) WriteClusterID(ctx context.Context, run string, clusterID uint64) error {
	return call(ctx, h, agent.WriteClusterID, agent.ClusterIDRequest{Run: run, ClusterID: clusterID})
}

// Configure makes etcd's configuration join this existing cluster, and keeps the original.
func (h *Host) Configure(ctx context.Context, run string, cluster []manifests.Peer) error {
	return call(ctx, h, agent.Configure, agent.ConfigureRequest{Run: run, Cluster: cluster})
}

// BeginLog comes before the Configure of a joiner, and gives it the IDs under which the cluster has admitted it.
// It does nothing unless etcd's settings are ones that Configure cannot be trusted to change, such as a container's.
func (h *Host) BeginLog(ctx context.Context, run string, clusterID, memberID uint64) error {
	return call(ctx, h, agent.BeginLog, agent.BeginLogRequest{Run: run, ClusterID: clusterID, MemberID: memberID})
}

// Reconfigure is Configure for a member that runs on. It needs no Fence.
func (h *Host) Reconfigure(ctx context.Context, run string, cluster []manifests.Peer) error {
	return call(ctx, h, agent.Reconfigure, agent.ConfigureRequest{Run: run, Cluster: cluster, Selector: h.selector})
}

// StartEtcd lifts etcd's fence and starts it. It does not wait for it to serve.
func (h *Host) StartEtcd(ctx context.Context, run string) error {
	return call(ctx, h, agent.StartEtcd, run)
}

// StartControlPlane is StartEtcd for the API server, controller-manager and scheduler.
func (h *Host) StartControlPlane(ctx context.Context, run string) error {
	return call(ctx, h, agent.StartControlPlane, run)
}

// HoldOffProbes keeps the kubelet from killing the etcd that the run has started for a failed probe, until ctx ends.
// It returns at once where etcd has no such probe.
func (h *Host) HoldOffProbes(ctx context.Context, run string) error {
	return call(ctx, h, agent.HoldOffProbes, run)
}

// FinishStarts is for when the run has nothing more to start on the host. It gives etcd's unit its start timeout back,
// and sees that the units which stopped with etcd run again. It returns a sentence about each that does not.
func (h *Host) FinishStarts(ctx context.Context, run string) (warnings []string, _ error) {
	return agent.FinishStarts.Call(ctx, h.client, run, nil)
}

// SaveSnapshot writes a standard snapshot of the data that Restore read, and returns its path. Progress counts bytes.
func (h *Host) SaveSnapshot(ctx context.Context, run string, progress Progress) (string, error) {
	return agent.SaveSnapshot.Call(ctx, h.client, run, progress)
}

// LeaveSnapshot writes a snapshot for another program to restore, and changes nothing else. Progress counts bytes.
func (h *Host) LeaveSnapshot(ctx context.Context, req SnapshotRequest, progress Progress) (snapshot.Restored, error) {
	return agent.LeaveSnapshot.Call(ctx, h.client, req, progress)
}

// PutBack sets the new data aside and returns the old data and configuration. etcd stays fenced.
func (h *Host) PutBack(ctx context.Context, run string) error {
	return call(ctx, h, agent.PutBack, run)
}

// Release leaves etcd and the control plane running or stopped, as Fence first found them.
func (h *Host) Release(ctx context.Context, run string) error {
	return call(ctx, h, agent.Release, run)
}

// Clean deletes the data that the run has set aside. Its journal stays.
func (h *Host) Clean(ctx context.Context, run string) error {
	return call(ctx, h, agent.Clean, run)
}

// FlushIncomingSnapshot flushes a raft snapshot while etcd receives it, until ctx ends,
// so that etcd's final fsync is short.
func (h *Host) FlushIncomingSnapshot(ctx context.Context, dirs snapshot.Dirs) {
	_ = call(ctx, h, agent.FlushIncomingSnapshot, dirs) // it ends in ctx's error
}

// TriggerElection waits for a cluster's only member to come up, and has it elect itself at once.
// The member would first wait for up to its election timeout. A failure costs only that time.
func (h *Host) TriggerElection(ctx context.Context, clusterID uint64, member snapshot.Member) error {
	return call(ctx, h, agent.TriggerElection, h.raftTarget(clusterID, member))
}

// TriggerSnapshotToLearner tells a leader that the learner which it has just added has an empty log. index is the
// leader's commit index. It then makes its snapshot as soon as the learner connects. A failure costs only time.
func (h *Host) TriggerSnapshotToLearner(
	ctx context.Context, clusterID uint64, leader snapshot.Member, index, learnerID uint64,
) error {
	learner := agent.NewLearner{Leader: h.raftTarget(clusterID, leader), LearnerID: learnerID, Index: index}
	return call(ctx, h, agent.TriggerSnapshotToLearner, learner)
}

// TriggerSnapshotAtStart follows TriggerSnapshotToLearner, on the learner's own host. It waits for the learner to open
// its peer port, and has the leader send the snapshot at that moment. A failure costs only time.
func (h *Host) TriggerSnapshotAtStart(ctx context.Context, clusterID uint64, leader, learner snapshot.Member) error {
	starting := agent.StartingLearner{Leader: h.raftTarget(clusterID, leader), Learner: h.raftTarget(clusterID, learner)}
	return call(ctx, h, agent.TriggerSnapshotAtStart, starting)
}

func (h *Host) raftTarget(clusterID uint64, to snapshot.Member) agent.RaftTarget {
	peerURL := append(to.PeerURLs, "")[0]
	return agent.RaftTarget{Selector: h.selector, PeerURL: peerURL, ClusterID: clusterID, MemberID: to.ID}
}
