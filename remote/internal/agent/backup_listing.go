package agent

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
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
		listing, err := listPages(ctx, pb.NewKVClient(conn), req.Revision, progress)
		// A compaction may overtake the latest revision between two pages.
		if err = rpctypes.Error(err); !errors.Is(err, rpctypes.ErrCompacted) || req.Revision != 0 || attempt == listingAttempts {
			return listing, err
		}
	}
}

func listPages(ctx context.Context, kv pb.KVClient, revision int64, progress wire.Progress) (*snapshot.Listing, error) {
	listing := &snapshot.Listing{}
	query := &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}, Revision: revision, Limit: firstPage}
	for seen := int64(0); ; {
		pageCtx, cancel := context.WithTimeout(ctx, pagePatience)
		page, err := kv.Range(pageCtx, query)
		if cancel(); err != nil {
			return nil, err
		}
		if query.Revision == 0 {
			query.Revision = page.Header.Revision
		}
		var size int64
		for _, kv := range page.Kvs {
			listing.Add(kv.Key, kv.Value, kv.ModRevision)
			size += int64(len(kv.Key) + len(kv.Value))
			query.Key = kv.Key
		}
		if !page.More {
			listing.Revision = query.Revision
			return listing, nil
		}
		progress(seen+int64(len(page.Kvs)), seen+page.Count)
		seen += int64(len(page.Kvs))
		query.Key = append(query.Key, 0)
		query.Limit = max(1, min(query.Limit*listingPageBytes/(size+1), query.Limit*4, largestPage))
	}
}
