package snapshot

import (
	"cmp"
	"maps"
	"slices"

	"github.com/requorum/requorum/snapshot/internal/objectkey"
)

// Change is what became of a key.
type Change string

// The changes from one Listing to another.
const (
	Added   Change = "added"
	Changed Change = "changed"
	Deleted Change = "deleted"
)

// Counts are numbers of keys.
type Counts struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
}

// Difference is what turns one Listing into another.
type Difference struct {
	Counts
	// Resources is in order of name. Keys that are no Kubernetes objects count
	// under the empty name.
	Resources []ResourceDifference `json:"resources"`
	// Keys is in order of key.
	Keys []KeyDifference `json:"keys,omitempty"`
}

// ResourceDifference counts the differences in one Kubernetes resource.
type ResourceDifference struct {
	Resource string `json:"resource"`
	Counts
}

// KeyDifference is one key that differs.
type KeyDifference struct {
	Key    string `json:"key"`
	Change Change `json:"change"`
	// Resource, Namespace and Name are set for a Kubernetes object.
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// The mod revision is zero on the side that lacks the key.
	OldRevision int64 `json:"oldRevision,omitempty"`
	NewRevision int64 `json:"newRevision,omitempty"`
}

// Diff returns what turns a into b. A key has changed if its value has: one
// that was written again with the same value has not.
func Diff(a, b *Listing) Difference {
	var d Difference
	for key, old := range a.keys {
		if now, ok := b.keys[key]; !ok {
			d.Keys = append(d.Keys, KeyDifference{Key: key, Change: Deleted, OldRevision: old.modRevision})
		} else if now.hash != old.hash {
			d.Keys = append(d.Keys, KeyDifference{Key: key, Change: Changed, OldRevision: old.modRevision, NewRevision: now.modRevision})
		}
	}
	for key, now := range b.keys {
		if _, ok := a.keys[key]; !ok {
			d.Keys = append(d.Keys, KeyDifference{Key: key, Change: Added, NewRevision: now.modRevision})
		}
	}
	slices.SortFunc(d.Keys, func(x, y KeyDifference) int { return cmp.Compare(x.Key, y.Key) })

	prefixes := objectkey.Prefixes(maps.Keys(a.keys), maps.Keys(b.keys))
	byResource := map[string]Counts{}
	for i := range d.Keys {
		k := &d.Keys[i]
		object, _ := objectkey.Parse(k.Key, prefixes)
		k.Resource, k.Namespace, k.Name = object.Resource, object.Namespace, object.Name
		d.Counts, byResource[k.Resource] = d.with(k.Change), byResource[k.Resource].with(k.Change)
	}
	d.Resources = []ResourceDifference{}
	for _, name := range slices.Sorted(maps.Keys(byResource)) {
		d.Resources = append(d.Resources, ResourceDifference{name, byResource[name]})
	}
	return d
}

func (c Counts) with(change Change) Counts {
	switch change {
	case Added:
		c.Added++
	case Changed:
		c.Changed++
	case Deleted:
		c.Deleted++
	}
	return c
}
