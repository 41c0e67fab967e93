package agent

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/requorum/requorum/remote/internal/changes"
	"github.com/requorum/requorum/snapshot"
)

// The operations that say what fills a database, and what fills a disk.
var (
	MeasureUsage = query("measure-usage", func(_ *Agent, ctx context.Context, dirs snapshot.Dirs) (snapshot.Usage, error) {
		return snapshot.MeasureUsage(ctx, dirs)
	})
	LargestOnDisk = query("largest-on-disk", (*Agent).largestOnDisk)
)

// Occupant is a file or a directory, and the room that it takes.
type Occupant struct {
	Path  string
	Bytes int64
}

// largestOnDisk lists what takes most of the file system that holds path, as far as a short search shows.
func (a *Agent) largestOnDisk(ctx context.Context, path string) ([]Occupant, error) {
	const patience, depth, shown = 5 * time.Second, 3, 5
	root, device := changes.NearestExisting(path), spaceAt(path).Device
	for parent := filepath.Dir(root); parent != root && spaceAt(parent).Device == device; parent = filepath.Dir(root) {
		root = parent
	}
	if a.supervisor != nil {
		root = filepath.Dir(a.store.Dir)
	}
	deadline, sizes := time.Now().Add(patience), map[string]int64{}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error { // what cannot be read is not listed
		var stat unix.Stat_t
		switch err := unix.Lstat(path, &stat); {
		case ctx.Err() != nil || time.Now().After(deadline):
			return fs.SkipAll
		case err != nil:
			return nil
		case entry.IsDir() && uint64(stat.Dev) != device: //nolint:unconvert // narrower on macOS
			return fs.SkipDir
		}
		inside, _ := filepath.Rel(root, path)
		parts := strings.Split(inside, "/")
		sizes[filepath.Join(root, filepath.Join(parts[:min(len(parts), depth)]...))] += stat.Blocks * 512
		return nil
	})
	var largest []Occupant
	bySize := func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) }
	for _, path := range slices.SortedFunc(maps.Keys(sizes), bySize)[:min(len(sizes), shown)] {
		largest = append(largest, Occupant{path, sizes[path]})
	}
	return largest, ctx.Err()
}
