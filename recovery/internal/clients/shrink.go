package clients

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// Shrink compacts the cluster's history to the present, and defragments this member.
func (e *Etcd) Shrink(ctx context.Context) error {
	revision, err := e.Read(ctx)
	if err != nil {
		return err
	}
	// Even where it is refused as done, a physical compaction returns only once this member has finished the earlier one.
	_, err = e.KV().Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
	if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	_, err = pb.NewMaintenanceClient(e.conn).Defragment(ctx, &pb.DefragmentRequest{})
	return err
}
