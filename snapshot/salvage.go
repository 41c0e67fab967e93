package snapshot

import (
	"context"

	"github.com/requorum/requorum/snapshot/internal/merge"
	"github.com/requorum/requorum/snapshot/internal/salvage"
)

// ErrAuthLost says that only SalvageOptions.DisableAuth lets a salvage go on.
var ErrAuthLost = salvage.ErrAuthLost

type (
	// SalvageOptions names the sources of SalvageTo, and what it may give up.
	SalvageOptions = salvage.Options
	// Account is what a salvage has kept, and what it could not.
	Account = salvage.Account
	// Verdict says how much of the data a salvage has kept.
	Verdict = salvage.Verdict
	// Hole is a part of the data whose contents are unknown.
	Hole = salvage.Hole
	// Key is a key of etcd, and its Kubernetes object.
	Key = salvage.Key
	// AffectedKey is a key that may differ from what its clients were told.
	AffectedKey = salvage.AffectedKey
	// Fate says how such a key may differ. docs/salvage.md lists the values.
	Fate = merge.Fate
	// Ownerless is a Kubernetes object of which no owner is left.
	Ownerless = salvage.Ownerless
	// LaterWrites is what a member's log holds beyond a backup.
	LaterWrites = salvage.LaterWrites
)

// The verdicts of a salvage, from the best to the worst.
const (
	Complete  = salvage.Complete  // no write is lost of which the sources have any trace
	KeysNamed = salvage.KeysNamed // every key that may differ is in Account.Affected
	HasHoles  = salvage.HasHoles  // any other difference lies in one of Account.Holes
)

// SalvageTo makes the most complete snapshot file that damaged data directories, database files and backups allow
// between them. Stock etcdutl restores the file. The sources are only read, and their etcd must be stopped.
//
// For an incomplete result that is not accepted it writes nothing, and returns the account with ErrDamaged.
func SalvageTo(ctx context.Context, file string, options SalvageOptions) (Account, error) {
	return salvage.Combine(ctx, options, file)
}

// WritesAfter counts the writes in a member's log that a backup lacks. index is the backup's Disk.AppliedIndex.
// It works while etcd runs, and whatever has become of the database.
func WritesAfter(ctx context.Context, d Dirs, index uint64) (LaterWrites, error) {
	return salvage.WritesAfter(ctx, d, index)
}
