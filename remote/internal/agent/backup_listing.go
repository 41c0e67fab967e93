package agent

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const (
	listingAttempts = 3
	// listingPageBytes is small because gRPC holds several copies of a page, beside the listings of both sides.
	listingPageBytes = 8 << 20
)

func servedListing(ctx context.Context, req DigestRequest, w io.Writer, progress wire.Progress) error {
	listing, err := ListServer(ctx, req, dial, progress)
	if err == nil {
		_, err = listing.WriteTo(w)
	}
	return err
}

// ListServer lists a server's keys at one revision: the latest, if the request names none.
func ListServer(ctx context.Context, req DigestRequest, dial func(context.Context, string) (net.Conn, error), progress wire.Progress) (*snapshot.Listing, error) {
	conn, err := req.Endpoint.Connect(dial)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx = withToken(ctx, req.Token)
	for attempt := 1; ; attempt++ {
		listing := &snapshot.Listing{}
		listing.Revision, err = eachKey(ctx, conn, req.Revision, listingPageBytes, progress, func(kv *mvccpb.KeyValue) {
			listing.Add(kv.Key, kv.Value, kv.ModRevision)
		})
		if err == nil {
			return listing, nil
		}
		// A compaction may overtake the latest revision between two pages.
		if !errors.Is(err, rpctypes.ErrCompacted) || req.Revision != 0 || attempt == listingAttempts {
			return nil, err
		}
	}
}
