package agent

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/requorum/requorum/remote/internal/wire"
)

const (
	firstPage    = 100
	largestPage  = 20000
	pagePatience = 2 * time.Minute
)

// eachKey visits a server's keys at one revision, in pages of about pageBytes. Zero means the latest, which it returns.
// A key is valid only during its visit.
func eachKey(ctx context.Context, conn *grpc.ClientConn, revision, pageBytes int64, progress wire.Progress, visit func(*mvccpb.KeyValue)) (int64, error) {
	query := &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}, Revision: revision, Limit: firstPage}
	var p page
	for seen := int64(0); ; {
		pageCtx, cancel := context.WithTimeout(ctx, pagePatience)
		err := conn.Invoke(pageCtx, pb.KV_Range_FullMethodName, query, &p)
		if cancel(); err != nil {
			return 0, rpctypes.Error(err)
		}
		if query.Revision == 0 {
			query.Revision = p.revision
		}
		for _, kv := range p.keys {
			visit(kv)
			query.Key = kv.Key
		}
		if !p.more {
			return query.Revision, nil
		}
		progress(seen+int64(len(p.keys)), seen+p.count)
		seen += int64(len(p.keys))
		query.Key = slices.Concat(query.Key, []byte{0})
		query.Limit = max(1, min(query.Limit*pageBytes/int64(len(p.buffer)), query.Limit*4, largestPage))
	}
}
