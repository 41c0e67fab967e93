package salvage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/merge"
)

// Verdict says how much of the data a salvage has kept.
type Verdict string

// The verdicts, from the best to the worst.
const (
	// Complete data has every write that the sources have any trace of.
	Complete Verdict = "complete"
	// KeysNamed data is incomplete, and every key that may differ is named.
	KeysNamed Verdict = "keys-named"
	// HasHoles data is incomplete, and nothing says what some of the lost parts held.
	HasHoles Verdict = "holes"
)

// Account is what a salvage has kept, and what it could not.
type Account struct {
	Verdict Verdict `json:"verdict"`
	// Method is a sentence on where the data comes from.
	Method string `json:"method"`
	// ByPages says that no database was whole, so that the data was put together record by record.
	ByPages  bool  `json:"byPages"`
	Revision int64 `json:"revision"`
	Keys     int64 `json:"keys"`
	// Last is the last entry of the log that the data holds.
	Last  Position `json:"last"`
	Holes []Hole   `json:"holes"`
	// Affected is in order of key.
	Affected []AffectedKey `json:"affected"`
	// Ownerless are the Kubernetes objects that the garbage collector will delete, as their owners are not in the data.
	Ownerless []Ownerless `json:"ownerless"`
	// Damage has a sentence for each damaged file, whether or not that costs anything.
	Damage   []string `json:"damage"`
	Warnings []string `json:"warnings"`
}

// Hole is a part of the data whose contents are unknown.
type Hole struct {
	// Text says in a sentence or two what is lost.
	Text string `json:"text"`
	// FromRevision is 0 for a hole that is not among the keys. ToRevision is 0 if nothing says where the hole ends.
	FromRevision int64 `json:"fromRevision,omitempty"`
	ToRevision   int64 `json:"toRevision,omitempty"`
	// Pages counts the lost pages of the tree, without those below a lost branch.
	Pages int `json:"pages,omitempty"`
}

// Key is a key of etcd.
type Key struct {
	Key string `json:"key"`
	// Resource, Namespace and Name are set for a Kubernetes object.
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

// AffectedKey is a key that may differ from what its clients were told.
type AffectedKey struct {
	Key
	Fate merge.Fate `json:"fate"`
}

// Ownerless is a Kubernetes object of which no owner is left.
type Ownerless struct {
	Key
	// Owner is the kind and the name of the first, such as "ReplicaSet web-5d9f".
	Owner string `json:"owner"`
}

func (a *Account) lostf(format string, args ...any) {
	a.Holes = append(a.Holes, Hole{Text: fmt.Sprintf(format, args...)})
}

// lostEnd notes that any write after the data's last revision is lost.
func (a *Account) lostEnd(why string) {
	text := fmt.Sprintf("%s Any write after revision %d is lost.", why, a.Revision)
	a.Holes = append(a.Holes, Hole{Text: text, FromRevision: a.Revision + 1})
}

func (a *Account) warnf(format string, args ...any) {
	a.Warnings = append(a.Warnings, fmt.Sprintf(format, args...))
}

// inherit adds what an earlier stage of the salvage has found.
func (a *Account) inherit(before Account) {
	a.Holes, a.Damage = slices.Concat(before.Holes, a.Holes), before.Damage
	a.Warnings, a.Affected = slices.Concat(before.Warnings, a.Warnings), slices.Concat(a.Affected, before.Affected)
	slices.SortStableFunc(a.Affected, func(x, y AffectedKey) int { return cmp.Compare(x.Key.Key, y.Key.Key) })
	a.Affected = slices.CompactFunc(a.Affected, func(x, y AffectedKey) bool { return x.Key == y.Key })
}

// conclude gives the verdict, and makes the lists [] in JSON, not null.
func (a *Account) conclude() {
	switch {
	case len(a.Holes) > 0:
		a.Verdict = HasHoles
	case len(a.Affected) > 0:
		a.Verdict = KeysNamed
	default:
		a.Verdict = Complete
	}
	a.Holes, a.Affected, a.Ownerless = orEmpty(a.Holes), orEmpty(a.Affected), orEmpty(a.Ownerless)
	a.Damage, a.Warnings = orEmpty(a.Damage), orEmpty(a.Warnings)
}

func describeHole(h merge.Hole) Hole {
	where := fmt.Sprintf("Revisions %d to %d", h.From, h.To)
	switch h.To {
	case 0:
		where = fmt.Sprintf("Some revisions from %d on", h.From)
	case h.From:
		where = fmt.Sprintf("The changes of revision %d", h.From)
	}
	if h.Pages > 0 {
		where += ", on " + english.Plural(h.Pages, "damaged page", "") + ","
	}
	hides := "Keys that were last written then may be missing."
	if h.Recent {
		hides = "Keys that were last written or deleted then may be missing, have an older value, or be back."
	}
	text := where + " cannot all be read. " + hides
	return Hole{Text: text, FromRevision: h.From, ToRevision: h.To, Pages: h.Pages}
}

// takeResult fills in what a salvage by pages has found.
func (a *Account) takeResult(result *merge.Result, names keyspace.Names) {
	a.ByPages, a.Revision, a.Keys = true, result.Revision, result.Keys
	for _, h := range result.Holes {
		a.Holes = append(a.Holes, describeHole(h))
	}
	if result.LeasesLost {
		a.lostf("Not all the leases can be read. One that no key is attached to may be missing.")
	}
	for _, key := range slices.Sorted(maps.Keys(result.Affected)) {
		a.Affected = append(a.Affected, AffectedKey{keyOf(key, names), result.Affected[key]})
	}
}

func (a *Account) findOwnerless(result *merge.Result, names keyspace.Names) error {
	var ownership keyspace.Ownership
	if err := result.Each(ownership.See); err != nil {
		return err
	}
	for key, owner := range ownership.Ownerless(names) {
		a.Ownerless = append(a.Ownerless, Ownerless{keyOf(key, names), owner.Kind + " " + owner.Name})
	}
	slices.SortFunc(a.Ownerless, func(x, y Ownerless) int { return cmp.Compare(x.Key.Key, y.Key.Key) })
	return nil
}

func keyOf(key string, names keyspace.Names) Key {
	object := names.Of(key)
	return Key{Key: key, Resource: object.Resource, Namespace: object.Namespace, Name: object.Name}
}
