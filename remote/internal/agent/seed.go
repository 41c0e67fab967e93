package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/requorum/requorum/remote/internal/durable"
	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// seedDialPatience is short because a firewall may well keep members from each other's client port.
const seedDialPatience = 500 * time.Millisecond

// SeedRequest names a learner, and the voter from which its host is to fetch the data.
type SeedRequest struct {
	Run  string
	From Endpoint
	// Token is etcd's auth token, where a password is in use.
	Token                string
	ClusterID, LearnerID uint64
}

// seed fills an empty data directory in one rename, and leaves any other alone.
func (a *Agent) seed(ctx context.Context, req SeedRequest, _ wire.Progress) (none wire.None, err error) {
	rec, err := a.load(req.Run)
	if err != nil {
		return none, err
	}
	member, program := rec.Slots[0], rec.Programs[0].Program
	if !rec.SetAside || rec.Vacated || rec.Config.Etcd.WALDir != "" || durable.Exists(member.Live) || !a.platform(rec.Config, program).Fenced(program) {
		return none, errors.New("only a stopped member with no data and no separate log directory can be seeded")
	}
	defer func() { err = errors.Join(err, rec.discardStaged()) }()
	if err := errors.Join(rec.discardStaged(), durable.MkdirAll(member.Keep, 0o700)); err != nil {
		return none, err
	}
	conn, err := req.From.Connect(func(ctx context.Context, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, seedDialPatience)
		defer cancel()
		return dial(ctx, address)
	})
	if err != nil {
		return none, err
	}
	defer conn.Close()
	stream, err := pb.NewMaintenanceClient(conn).Snapshot(withToken(ctx, req.Token), &pb.SnapshotRequest{})
	if err != nil {
		return none, err
	}
	blobs, sink := io.Pipe()
	defer blobs.Close()
	go func() { sink.CloseWithError(copyBlobs(sink, stream)) }()
	if err := snapshot.SeedLearner(ctx, blobs, member.staged(), req.ClusterID, req.LearnerID); err != nil {
		return none, err
	}
	if err := errors.Join(takeAfter(member.staged(), member.Live, member.Live), a.ensureStopped(ctx, rec)); err != nil {
		return none, err
	}
	return none, rec.shift(slot.staged, slot.live)
}

// copyBlobs returns io.EOF at the end of the stream.
func copyBlobs(to io.Writer, stream pb.Maintenance_SnapshotClient) error {
	for {
		message, err := stream.Recv()
		if err == nil {
			_, err = to.Write(message.Blob)
		}
		if err != nil {
			return err
		}
	}
}
