package agent

import (
	"context"
	"errors"
	"time"

	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// Pages are sized by bytes because etcd walks the rest of its index for each one, however small.
const (
	pageBytes    = 32 << 20
	firstPage    = 100
	largestPage  = 20000
	pagePatience = 2 * time.Minute
)

// DigestRequest asks for a digest of every key that a server holds at one revision.
type DigestRequest struct {
	Endpoint Endpoint
	// Token is etcd's auth token, where a password is in use.
	Token    string
	Revision int64
}

// DigestResult is a snapshot.Digest's sum.
type DigestResult struct {
	Digest string
	Keys   int64
	// Compacted says that the server no longer has that revision.
	Compacted bool
}

// servedDigest runs on the host so that the data does not cross the operator's connection.
func servedDigest(ctx context.Context, req DigestRequest, progress wire.Progress) (result DigestResult, _ error) {
	conn, err := req.Endpoint.Connect(dial)
	if err != nil {
		return result, err
	}
	defer conn.Close()
	ctx = withToken(ctx, req.Token)
	var digest snapshot.Digest
	var seen int64
	query := &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}, Revision: req.Revision, Limit: firstPage}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, pagePatience)
		page, err := pb.NewKVClient(conn).Range(pageCtx, query)
		cancel()
		if errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
			return DigestResult{Compacted: true}, nil
		}
		if err != nil {
			return result, err
		}
		var size int64
		for _, kv := range page.Kvs {
			digest.Add(kv)
			size += int64(len(kv.Key) + len(kv.Value))
			query.Key = kv.Key
		}
		if !page.More {
			result.Digest, result.Keys = digest.Sum()
			return result, nil
		}
		progress(seen+int64(len(page.Kvs)), seen+page.Count)
		seen += int64(len(page.Kvs))
		query.Key = append(query.Key, 0)
		query.Limit = max(1, min(query.Limit*pageBytes/(size+1), query.Limit*4, largestPage))
	}
}
