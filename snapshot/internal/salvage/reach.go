package salvage

import (
	"context"
	"slices"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// LaterWrites is what a member's log holds beyond a backup.
type LaterWrites struct {
	// Writes counts the requests to put or delete a key. Some may have failed.
	Writes int `json:"writes"`
	// Reaches says that no entry is missing between the backup and those.
	Reaches bool `json:"reaches"`
}

// WritesAfter reads the log, and nothing else, past a backup's consistent index.
func WritesAfter(ctx context.Context, d Dirs, index uint64) (later LaterWrites, _ error) {
	log, err := raftlog.Read(ctx, d.walDir())
	if err != nil {
		return later, err
	}
	defer log.Close()
	usersPut := func(put raftlog.Put) bool { return !keyspace.IsReservedKey(put.Key) }
	usersDelete := func(ends [2][]byte) bool { return !keyspace.IsReservedRange(ends[0], ends[1]) }
	var outline raftlog.Outline
	for _, span := range log.Spans {
		later.Reaches = span.Base <= index
		err := log.Each(ctx, span, index, func(e raftlog.Entry) error {
			if outline.Read(e) &&
				(slices.ContainsFunc(outline.Puts, usersPut) || slices.ContainsFunc(outline.Deletes, usersDelete)) {
				later.Writes++
			}
			return nil
		})
		if err != nil {
			return later, err
		}
	}
	return later, nil
}
