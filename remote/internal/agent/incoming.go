package agent

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/requorum/requorum/remote/internal/durable"
	"github.com/requorum/requorum/remote/internal/wire"
	"github.com/requorum/requorum/snapshot"
)

// incomingPrefix starts the name under which etcd receives its leader's database.
const incomingPrefix = "tmp"

func dataSize(_ context.Context, dirs snapshot.Dirs, _ wire.Progress) (int64, error) {
	return diskUsage(filepath.Join(dirs.Member, "snap")), nil
}

func hasten(ctx context.Context, dirs snapshot.Dirs, _ wire.Progress) (wire.None, error) {
	dir := filepath.Join(dirs.Member, "snap")
	for {
		entries, _ := os.ReadDir(dir) // etcd may not have made it yet
		for _, entry := range entries {
			if entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), incomingPrefix) {
				durable.StartWriteBack(filepath.Join(dir, entry.Name()))
			}
		}
		select {
		case <-ctx.Done():
			return wire.None{}, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}
