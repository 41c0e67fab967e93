package salvage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// checkOriginal reads the source's database, gives its records to live, and verifies it by etcd's rules and against the
// WAL. A *repair or a *boltfile.CorruptError from here makes withFiles start again.
func (r *replay) checkOriginal(ctx context.Context, live *keyspace.LiveKeys, concurrently task) error {
	f := r.files
	span := f.spanToCompare()
	ledger := keyspace.NewLedger(f.db.compacted(), f.db.revision, span.Last()-span.Base)
	s := &scan{live: live, repair: f.db.repair, ledger: ledger}
	var log *keyspace.WriteLog
	logCtx, stop := context.WithCancel(ctx)
	defer stop()
	var reading errgroup.Group
	reading.Go(func() (err error) {
		log, err = f.readWrites(logCtx, span)
		return err
	})
	err := f.db.check(ctx, s, concurrently)
	if err != nil {
		stop()
	}
	if err := cmp.Or(err, reading.Wait()); err != nil {
		return err
	}
	switch {
	case log.Base == 0 && f.log.RestoredAt == 0 && f.log.Exists():
		log.FirstRevision = 2
	// Only Restore starts a log past entry 1, and it always leaves a marker.
	case log.Restored && log.Base > 0 && s.ledger.Marker() > 0:
		log.FirstRevision = s.ledger.Marker() + 1
	}
	if err := r.verify(ctx, s, log); err != nil {
		return err
	}
	return r.requireAccepted()
}

// spanToCompare returns the part of the WAL with which to compare the database. It may be empty.
func (f *files) spanToCompare() *raftlog.Span {
	applied := f.db.applied
	switch {
	case f.outsideLog():
		return f.log.Spans[len(f.log.Spans)-1]
	// The leader may have overwritten this WAL's entries with those that the database holds.
	case f.fromLeader(), applied.Index > f.log.Commit && f.span.Term(applied.Index) < applied.Term:
		return &raftlog.Span{Base: applied.Index}
	}
	return f.span
}

// outsideLog reports whether the log neither holds nor adjoins the database's consistent index.
func (f *files) outsideLog() bool {
	return f.db.file != nil && !f.fromLeader() && len(f.log.Spans) > 0 &&
		(f.db.applied.Index > f.span.Last() || !slices.Contains(f.log.Spans, f.span))
}

func (f *files) readWrites(ctx context.Context, span *raftlog.Span) (*keyspace.WriteLog, error) {
	accounts := f.db.accounts
	log := &keyspace.WriteLog{
		Base:    max(span.Base, span.Last()-min(span.Last(), keyspace.MaxLogEntries)),
		Alarmed: len(f.db.alarms) > 0,
		Permits: func(user []byte, authRevision uint64) bool {
			return !accounts.enabled || accounts.users[string(user)].root && authRevision >= f.db.authRevision
		},
	}
	if !f.outsideLog() {
		log.Base = min(log.Base, f.db.applied.Index)
	}
	log.Restored = f.log.RestoredAt > 0 && log.Base == span.Base && span.Base <= f.log.RestoredAt
	return log, f.log.Each(ctx, span, log.Base, log.See)
}

func (r *replay) verify(ctx context.Context, s *scan, log *keyspace.WriteLog) error {
	f, db := r.files, r.files.db
	if fault := db.tx.HeaderOrFreelistFault(); fault != "" {
		r.damagef("The database %s is damaged: %s. No write is lost.", r.databaseName(), fault)
	} else if r.src.File != "" && db.tx.HeaderOverwritten() {
		r.damagef("The database %s is damaged: one of its two headers was overwritten.", r.databaseName())
	}
	if r.checksHash() {
		r.checkedAgainst("its SHA-256 hash")
	}
	result, faults := &keyspace.CheckResult{}, s.ledger.Faults
	if !f.outsideLog() {
		result = log.Check(s.ledger, db.applied.Index)
		faults = slices.Concat(faults, result.Faults)
	} else if rewind, ok := log.TrueIndex(s.ledger, db.applied.Index, f.spanToCompare().Last()); ok && db.repair == nil {
		what := fmt.Sprintf("its consistent index is %d, though its keys are those of entry %d",
			db.applied.Index, rewind.Index)
		return &repair{damage: r.repairMessage(what), rewind: &rewind}
	}

	verdict := undecided
	// A rewound database holds leases from past its index, and its repair has a proof of its own.
	if p := db.repair; f.logHasAllData() && f.spanToCompare() == f.span && (p == nil || p.proof == nil) {
		var err error
		if verdict, err = r.crossCheck(ctx, s, faults); err != nil {
			return err
		}
	}
	switch {
	case verdict == agrees && len(faults) == 0:
		r.checkedAgainst("the " + english.Plural(r.loggedWrites, "write", "") + " in its log")
		r.doubtOrphans(s.ledger)
		return nil
	case verdict == logIsBehind && len(s.ledger.Faults) == 0:
		r.doubtf("The database %s holds writes that its log lacks, as after etcd's --force-new-cluster, "+
			"so the log cannot vouch for it.", db.path)
		faults, result, r.unvouched = nil, &keyspace.CheckResult{}, true
	case verdict != undecided && len(faults) == 0:
		faults = []keyspace.Fault{{What: "it differs from what its log wrote"}}
	case verdict == undecided && len(faults) > 0:
		var err error
		if result, err = r.repairOrExplain(ctx, s, log, result, faults); err != nil {
			return err
		}
		faults = slices.Concat(s.ledger.Faults, result.Faults)
	}
	if s.malformed != nil {
		return s.malformed
	}
	if len(faults) > 0 {
		f.lossy = true
		r.damagef("The database %s is damaged: %s. Keys may be missing or wrong.", r.databaseName(), describe(faults))
	}
	if result.Revisions > 0 {
		r.checkedAgainst("the last " + english.Plural(result.Revisions, "write", "") + " in its log")
	}
	r.doubtOrphans(s.ledger)
	if skipsEntries(r.src.ServerVersion) {
		r.doubtf("etcd %s could skip a write after a crash, and the log cannot show that none was skipped.",
			r.src.ServerVersion)
	}
	return nil
}

// repairOrExplain returns a *repair as its error if the WAL can correct the faults. Otherwise it returns the result to
// report, without the faults that an overwritten WAL explains.
func (r *replay) repairOrExplain(
	ctx context.Context, s *scan, log *keyspace.WriteLog, result *keyspace.CheckResult, faults []keyspace.Fault,
) (*keyspace.CheckResult, error) {
	f := r.files
	switch p := f.db.repair; {
	case f.outsideLog() || r.src.File != "":
		return result, nil
	case p != nil && p.damage != "":
		return nil, &repair{}
	case p == nil:
		if plan, err := r.planRepair(ctx, result, r.repairMessage(describe(faults))); err != nil {
			return nil, err
		} else if plan != nil {
			return nil, plan
		}
	}
	// etcd's --force-new-cluster can overwrite entries that the database holds.
	if applied := f.db.applied.Index; len(s.ledger.Faults) == 0 && f.log.Overwritten > log.Base {
		if rest := log.CheckAfter(s.ledger, min(f.log.Overwritten, applied), applied); len(rest.Faults) == 0 {
			r.doubtf("The database %s does not match its log up to entry %d: %s. That part of the log was overwritten, "+
				"as etcd's --force-new-cluster does, so it may be the log that is wrong.",
				f.db.path, f.log.Overwritten, describe(faults))
			r.unvouched = true
			return rest, nil
		}
	}
	return result, nil
}

// doubtOrphans reports keys whose lease is gone. They are not damage: bugs in old releases left them in sound clusters.
func (r *replay) doubtOrphans(ledger *keyspace.Ledger) {
	if n := ledger.Orphans(); n > 0 {
		r.doubtf("The database %s lacks the lease of %s, which will therefore never expire.",
			r.databaseName(), english.Plural(n, "key", ""))
	}
}

func (r *replay) repairMessage(what string) string {
	return fmt.Sprintf("The database %s is damaged: %s. Its log makes that good.", r.databaseName(), what)
}

func (r *replay) databaseName() string {
	if r.src.File != "" {
		return r.src.name()
	}
	return r.files.db.path
}

func (r *replay) damagef(format string, args ...any) {
	r.files.damagef(format, args...)
	r.warnf(format, args...)
}

func (r *replay) doubtf(format string, args ...any) {
	r.files.doubtf(format, args...)
	r.warnf(format, args...)
}

func (r *replay) checkedAgainst(what string) {
	r.against = append(r.against, what)
	r.Against = strings.Join(r.against, ", and ")
}

// requireAccepted returns an error if damage loses writes, or may, and Source.AcceptDamage is not set.
func (r *replay) requireAccepted() error {
	if r.files.lossy && !r.src.AcceptDamage {
		return fileio.Badf("%s %w. %s", r.src.name(), ErrDamaged, strings.Join(r.files.damage, " "))
	}
	return nil
}

func describe(faults []keyspace.Fault) string {
	const shown = 3
	var clauses []string
	for _, f := range faults[:min(len(faults), shown)] {
		clauses = append(clauses, f.What)
	}
	if len(faults) > shown {
		clauses = append(clauses, "and "+english.Plural(len(faults)-shown, "more fault", ""))
	}
	return strings.Join(clauses, "; ")
}
