package salvage

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/merge"
)

// A database that is sound may still be of another history: of an earlier cluster with the same member ID, of what a
// rollback gave up, or of a recovery that was undone. This file keeps such data out.

func ofAnotherHistory(name, why string) error {
	return fileio.Badf("%s is not of the same history as the other data: %s; leave it out", name, why)
}

// conflict returns a clause on why a database cannot be taken for one of this history, or "". A backup has no cluster
// ID, so its records must tell or, where it shares none, its members.
func (s *sources) conflict(db *image) string {
	// A flipped bit changes one record. More than that, and the histories have parted.
	const maxDifferent = 2
	db.proven = db.OfMember || len(s.databases)+len(s.logs) == 0
	var known []uint64
	for _, other := range s.databases {
		if other.spare && !other.proven {
			continue
		}
		equal, different := merge.Shared(db.Database, other.Database)
		if different > equal || different > maxDifferent && !db.OfMember {
			return fmt.Sprintf("%s and it differ in %s", other.Name, english.Plural(different, "revision", ""))
		}
		db.proven, known = db.proven || equal > 0 && other.proven, append(known, other.memberIDs()...)
	}
	for _, log := range s.logs {
		known = append(known, log.MemberID)
	}
	inCommon := slices.ContainsFunc(db.memberIDs(), func(id uint64) bool { return slices.Contains(known, id) })
	if !db.proven && !inCommon {
		return "they have no record and no member in common"
	}
	return ""
}

func (db *image) memberIDs() (ids []uint64) {
	for _, c := range db.Commits {
		for _, pair := range slices.Concat(c.Buckets["members"].Pairs, c.Buckets["members_removed"].Pairs) {
			if id, err := strconv.ParseUint(string(pair.Key), 16, 64); err == nil {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// dropSpares takes out the spares for which why has a clause, and reports whether there was one.
func (s *sources) dropSpares(why func(*image) string) (dropped bool) {
	s.databases = slices.DeleteFunc(s.databases, func(db *image) bool {
		if !db.spare || why(db) == "" {
			return false
		}
		s.warnings, dropped = append(s.warnings, fmt.Sprintf("The copy %s is not used: %s.", db.Name, why(db))), true
		return true
	})
	return dropped
}

// dropLaterSpares takes out those that have gone further than the members can have.
func (c *combining) dropLaterSpares() {
	index, revision := c.highestIndex(), int64(0)
	for _, db := range c.databases {
		if db.OfMember {
			index, revision = max(index, db.Index()), max(revision, db.Revision())
		}
	}
	c.dropSpares(func(db *image) string {
		// An entry takes one revision at most, and a restore raises the revision by far more.
		if index > 0 && (db.Index() > index || revision > 0 && db.Revision() > revision+int64(index)) {
			return "it has gone further than the member, as the data of a recovery that was undone has"
		}
		return ""
	})
}

// reject takes out a database that is not of the history. It returns errRetry for a spare.
func (c *combining) reject(db *image, why string) error {
	if !db.spare {
		return ofAnotherHistory(db.Name, why)
	}
	c.databases = slices.DeleteFunc(c.databases, func(other *image) bool { return other == db })
	return errRetry
}

// contradicting returns the first of the wanted databases to have another record than the new database has.
func (c *combining) contradicting(ctx context.Context, wanted func(*image) bool) (*image, error) {
	candidates := slices.DeleteFunc(slices.Clone(c.databases), func(db *image) bool { return !wanted(db) })
	if len(candidates) == 0 {
		return nil, nil
	}
	mapped, err := mapImage(c.path)
	if err != nil {
		return nil, err
	}
	defer mapped.Close()
	result, err := merge.Read(ctx, c.path, mapped)
	for i := 0; err == nil && i < len(candidates); i++ {
		if _, different := merge.Shared(result, candidates[i].Database); different > 0 {
			return candidates[i], nil
		}
	}
	return nil, err
}
