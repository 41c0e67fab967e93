package agent

import (
	"context"
	"errors"

	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// digestPageBytes is large because etcd walks the rest of its index for each page, however small.
const digestPageBytes = 32 << 20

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
	var digest snapshot.Digest
	_, err = eachKey(withToken(ctx, req.Token), conn, req.Revision, digestPageBytes, progress, digest.Add)
	if errors.Is(err, rpctypes.ErrCompacted) {
		return DigestResult{Compacted: true}, nil
	}
	if err == nil {
		result.Digest, result.Keys = digest.Sum()
	}
	return result, err
}
