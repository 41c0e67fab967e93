package snapshot

import "fmt"

func (f *files) damagef(format string, args ...any) {
	f.damage = append(f.damage, fmt.Sprintf(format, args...))
}

func (f *files) notef(format string, args ...any) {
	f.notes = append(f.notes, fmt.Sprintf(format, args...))
}

// judgeDatabase is given the fault of snap/db, if it has one.
func (f *files) judgeDatabase(fault error) {
	applied, last, highest := f.db.applied.Index, f.last().Index, f.highestIndex()
	f.unusable = last == 0 && !f.db.hasData && (highest > 0 || fault != nil || len(f.log.Faults) > 0)

	outcome := fmt.Sprintf("The data can be rebuilt from %s and the log, up to entry %d.", f.db, last)
	if f.unusable {
		outcome = "The log does not reach back to the founding, so all the data is lost."
	}
	switch path := f.mainDatabase(); {
	case fault != nil:
		f.damagef("The database %s is broken: %v. %s", path, fault, outcome)
	case f.db.file == nil && highest > 0:
		f.damagef("The database %s is missing or empty. %s", path, outcome)
	case applied < f.log.Snapshot:
		f.damagef("The database %s ends at entry %d, before the log's snapshot at entry %d: it was replaced by an older one. %s",
			f.db.path, applied, f.log.Snapshot, outcome)
	}
	if f.fromLeader() && fault == nil {
		f.notef("%s, a snapshot from the leader, is newer than the database and is used in its place.", f.db.path)
	}
	f.noteLostHeader()
}

func (f *files) noteLostHeader() {
	if f.db.tx != nil && f.db.tx.LostHeader() {
		f.notef("One of the two headers of %s is invalid; the other is used.", f.db.path)
	}
}

func (f *files) judgeLog() {
	dir := f.dirs.walDir()
	applied, last, highest := f.db.applied.Index, f.last().Index, f.highestIndex()
	if !f.log.Exists() {
		f.damagef("There is no log in %s: whatever this member held after entry %d is lost.", dir, applied)
		return
	}
	if f.log.Torn != "" {
		f.notef("The last record of %s is incomplete, as a crash leaves it, and is ignored.", f.log.Torn)
	}

	explained := f.unusable && len(f.damage) > 0
	for i, fault := range f.log.Faults {
		loss := "No entry that the database lacks is lost there, but etcd cannot start from this log."
		switch beyondRun := fault.Runs >= len(f.log.Runs)-len(f.later); {
		case beyondRun && highest > last:
			loss, explained = lostEntries(last+1, highest), true
		case i == len(f.log.Faults)-1 && f.log.Hidden > 0:
			loss, explained = fmt.Sprintf("Whatever followed entry %d is lost.", last), highest == last
		}
		f.damagef("The log %s. %s", fault.What, loss)
	}

	switch {
	case explained:
	case highest > last:
		f.damagef("The log in %s lacks entry %d, though it records later ones. %s", dir, last+1, lostEntries(last+1, highest))
	case f.run.Last() < applied && !f.fromLeader():
		f.damagef("The log in %s ends at entry %d, though the database has reached entry %d: whatever followed that is lost.",
			dir, f.run.Last(), applied)
	}
}

func lostEntries(first, last uint64) string {
	if first >= last {
		return fmt.Sprintf("Entry %d is lost.", first)
	}
	return fmt.Sprintf("Entries %d to %d are lost.", first, last)
}
