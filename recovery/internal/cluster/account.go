package cluster

import (
	"fmt"

	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/snapshot"
)

// maxStoredKeys bounds each list in a journal, which every host writes again at every step.
const maxStoredKeys = 10_000

// StoreAccount turns a salvage's account into a journal's.
func StoreAccount(a snapshot.Account) journal.Account {
	stored := journal.Account{
		Verdict: string(a.Verdict), Method: a.Method, ByPages: a.ByPages, Revision: a.Revision, Keys: a.Keys,
		Last: journal.Position(a.Last), Damage: a.Damage, Warnings: a.Warnings,
	}
	for _, hole := range a.Holes {
		stored.Holes = append(stored.Holes, journal.Hole(hole))
	}
	for _, key := range a.Affected[:min(len(a.Affected), maxStoredKeys)] {
		stored.Affected = append(stored.Affected, journal.NamedKey{Key: journal.Key(key.Key), Detail: string(key.Fate)})
	}
	for _, object := range a.Ownerless[:min(len(a.Ownerless), maxStoredKeys)] {
		stored.Ownerless = append(stored.Ownerless, journal.NamedKey{Key: journal.Key(object.Key), Detail: object.Owner})
	}
	stored.Unlisted = len(a.Affected) + len(a.Ownerless) - len(stored.Affected) - len(stored.Ownerless)
	return stored
}

// LoadAccount is the reverse of StoreAccount.
func LoadAccount(stored journal.Account) snapshot.Account {
	a := snapshot.Account{
		Verdict: snapshot.Verdict(stored.Verdict), Method: stored.Method, ByPages: stored.ByPages,
		Revision: stored.Revision, Keys: stored.Keys, Last: snapshot.Position(stored.Last),
		Holes: []snapshot.Hole{}, Affected: []snapshot.AffectedKey{}, Ownerless: []snapshot.Ownerless{},
		Damage: append([]string{}, stored.Damage...), Warnings: append([]string{}, stored.Warnings...),
	}
	for _, hole := range stored.Holes {
		a.Holes = append(a.Holes, snapshot.Hole(hole))
	}
	for _, key := range stored.Affected {
		a.Affected = append(a.Affected, snapshot.AffectedKey{Key: snapshot.Key(key.Key), Fate: snapshot.Fate(key.Detail)})
	}
	for _, object := range stored.Ownerless {
		a.Ownerless = append(a.Ownerless, snapshot.Ownerless{Key: snapshot.Key(object.Key), Owner: object.Detail})
	}
	if stored.Unlisted > 0 {
		a.Warnings = append(a.Warnings, fmt.Sprintf("%d more keys are not listed here. "+
			"\"requorum snapshot salvage --json\" on the data that was set aside lists them all.", stored.Unlisted))
	}
	return a
}
