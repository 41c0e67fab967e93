package salvage

import (
	"fmt"
	"slices"
)

// damagef notes damage that loses nothing.
func (f *files) damagef(format string, args ...any) {
	f.damage = append(f.damage, fmt.Sprintf(format, args...))
}

// lossf notes damage that loses writes, or may.
func (f *files) lossf(format string, args ...any) {
	f.damagef(format, args...)
	f.lossy = true
}

func (f *files) lossless() bool { return len(f.damage) > 0 && !f.lossy && !f.unusable }

func (f *files) doubtf(format string, args ...any) {
	f.doubts = append(f.doubts, fmt.Sprintf(format, args...))
}

func (f *files) notef(format string, args ...any) {
	f.notes = append(f.notes, fmt.Sprintf(format, args...))
}

// diagnoseDatabase notes the damage to the database. fault is the error of snap/db, or nil.
func (f *files) diagnoseDatabase(fault error) {
	applied, last, highest := f.db.applied.Index, f.last().Index, f.highestIndex()
	f.unusable = last == 0 && !f.db.hasData && (highest > 0 || fault != nil || len(f.log.Faults) > 0)

	outcome := fmt.Sprintf("The data can be rebuilt from %s and the log, up to entry %d.", f.db, last)
	if f.unusable {
		outcome = "The log does not reach back to the founding, so the data must be salvaged from what is left."
	}
	switch path := f.mainDatabase(); {
	case fault != nil:
		f.damagef("The database %s is broken: %v. %s", path, fault, outcome)
	case f.db.file == nil && highest > 0:
		f.damagef("The database %s is missing or empty. %s", path, outcome)
	case applied < f.log.Snapshot && !f.db.repair.rewinds():
		f.damagef("The database %s ends at entry %d, before the log's snapshot at entry %d: "+
			"it was replaced by an older one. %s",
			f.db.path, applied, f.log.Snapshot, outcome)
	case f.db.badMembership:
		f.damagef("The database %s has a malformed record of its members. No write is lost, but etcd may not start on it.",
			f.db.path)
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

func (f *files) diagnoseLog() {
	dir := f.dirs.walDir()
	applied, last, highest := f.db.applied.Index, f.last().Index, f.highestIndex()
	if !f.log.Exists() {
		f.lossf("There is no log in %s: whatever this member held after entry %d is lost.", dir, applied)
		return
	}
	if f.log.Torn != "" {
		f.notef("The last record of %s is incomplete, as a crash leaves it, and is ignored.", f.log.Torn)
	}

	explained := f.unusable && len(f.damage) > 0
	for i, fault := range f.log.Faults {
		const harmless = "No entry that the database lacks is lost there, but etcd cannot start from this log."
		loss := harmless
		switch beyondSpan := fault.Spans >= len(f.log.Spans)-len(f.later); {
		case beyondSpan && highest > last:
			loss, explained = lostEntries(last+1, highest), true
		case i == len(f.log.Faults)-1 && f.log.Hidden > 0:
			loss, explained = fmt.Sprintf("Whatever followed entry %d is lost.", last), highest == last
		}
		if loss != harmless && fault.MaybeTorn && i == len(f.log.Faults)-1 {
			loss += " The likely cause is a power cut during a write, and then no client was told that it had succeeded."
		}
		f.damagef("The log %s. %s", fault.What, loss)
		f.lossy = f.lossy || loss != harmless
	}

	switch {
	case explained:
	case highest > last:
		f.lossf("The log in %s lacks entry %d, though it records later ones. %s", dir, last+1, lostEntries(last+1, highest))
	case f.span.Last() < applied && !f.fromLeader():
		f.lossf("The log in %s ends at entry %d, though the database has reached entry %d: whatever followed that is lost.",
			dir, f.span.Last(), applied)
	}
}

// diagnoseLogEnd looks at the size of the last segment, since a log that has lost its end reads like any other.
func (f *files) diagnoseLogEnd() {
	if f.lossy || f.unusable || f.log.OddEnd == "" {
		return
	}
	f.doubtf("The log %s. Any write after entry %d is missing.", f.log.OddEnd, f.last().Index)
	// A broken database may have held those writes.
	f.lossy = len(f.damage) > 0 && f.db.path != f.mainDatabase()
}

// diagnoseSnapFiles finds a disk whose data is whole, and on which etcd cannot start. etcd reads a WAL from entry 1 or
// from a snapshot that the WAL records. Before 3.7 it also needs that snapshot's file.
func (f *files) diagnoseSnapFiles() error {
	if len(f.damage) > 0 || f.span.Base == 0 || !slices.Contains(f.log.Spans, f.span) {
		return nil
	}
	const outcome = "No write is lost, but etcd cannot start on this disk."
	if f.log.Snapshot < f.span.Base {
		f.damagef("The log in %s starts at entry %d, and records no snapshot to start from. %s",
			f.dirs.walDir(), f.span.Base+1, outcome)
		return nil
	}
	paths, err := f.snapFiles(".snap")
	if err != nil || atLeast(f.db.clusterVersion, 7) {
		return err
	}
	usable := func(path string) bool {
		file, tooLarge := readSnapFile(path)
		return tooLarge || file.GetMetadata().GetIndex() >= f.span.Base
	}
	if !slices.ContainsFunc(paths, usable) {
		f.damagef("The log in %s starts at entry %d, and the .snap files for that in %s are missing or corrupt. %s",
			f.dirs.walDir(), f.span.Base+1, f.dirs.snapDir(), outcome)
	}
	return nil
}

func lostEntries(first, last uint64) string {
	if first >= last {
		return fmt.Sprintf("Entry %d is lost.", first)
	}
	return fmt.Sprintf("Entries %d to %d are lost.", first, last)
}
