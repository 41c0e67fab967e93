package salvage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

// Usage is what the live keys of a database take, without its old revisions and its free pages.
type Usage struct {
	Bytes int64
	// Largest are the ten Kubernetes resources or prefixes that take most, the largest first.
	Largest []Share
}

// Share is one Kubernetes resource or prefix.
type Share struct {
	Name        string
	Keys, Bytes int64
}

// MeasureUsage reads a member's database, and not its log. It works while etcd runs.
func MeasureUsage(ctx context.Context, d Dirs) (usage Usage, _ error) {
	// recordOverhead is about what a record takes beside its key and its value.
	const recordOverhead, shown = 56, 10
	sizes := map[string]int64{}
	err := withFiles(ctx, d, func(f *files) error {
		return f.db.scan(ctx, func(r *keyspace.Record) error {
			if r.Deleted || len(r.Key) == 0 {
				delete(sizes, string(r.Key))
			} else {
				sizes[string(r.Key)] = int64(recordOverhead + len(r.Key) + len(r.Value))
			}
			return nil
		})
	})
	names, shares := keyspace.NamesAmong(maps.Keys(sizes)), map[string]Share{}
	for key, size := range sizes {
		name := cmp.Or(names.Of(key).Resource, prefixOf(key))
		shares[name] = Share{name, shares[name].Keys + 1, shares[name].Bytes + size}
		usage.Bytes += size
	}
	usage.Largest = slices.SortedFunc(maps.Values(shares), func(a, b Share) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
	usage.Largest = usage.Largest[:min(len(usage.Largest), shown)]
	return usage, err
}

// prefixOf is a key's first two directories, or as many as it has.
func prefixOf(key string) string {
	const longest = 100
	parts := strings.SplitAfterN(strings.TrimPrefix(key, "/"), "/", 3)
	if len(parts) > 1 {
		key = strings.TrimSuffix(key, parts[len(parts)-1])
	}
	return key[:min(len(key), longest)]
}
