package salvage

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/requorum/requorum/snapshot/internal/applier"
	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/merge"
)

var authBuckets = []string{"auth", "authUsers", "authRoles"}

// fromPages builds a new database from whatever records can be read.
func (c *combining) fromPages(ctx context.Context, records *merge.Records) error {
	commits := c.commitsByTrust()
	rules, err := readRules(ctx, commits, c.log, c.span)
	if err != nil {
		return err
	}
	result, err := records.Resolve(ctx, merge.Log{Log: c.log, Span: c.span, Judge: rules.judge}, commits)
	if err != nil {
		return err
	}
	c.account = Account{Last: c.lastPosition(), Method: c.describeMerge()}
	names := result.Names()
	c.account.takeResult(result, names)
	if result.Keys == 0 && len(result.Holes) > 0 {
		return fileio.Badf("no key can be read. %s", strings.Join(append(c.damage(), "Add another member or a backup."), " "))
	}
	for _, db := range c.databases {
		if db.badHash && result.Used[db.Database] {
			c.account.lostf("%s does not match its hash, so any value that comes from it may be wrong.", db.Name)
		}
		if !db.proven && result.Used[db.Database] {
			c.account.lostf("Only a member's ID ties %s to this cluster. An earlier cluster on the same host had that ID too.",
				db.Name)
		}
	}
	buckets := map[string][]boltfile.Pair{}
	for _, name := range []string{"meta", "cluster", "members", "members_removed"} {
		if commit := firstWith(commits, name); commit != nil {
			buckets[name] = commit.Buckets[name].Pairs
		}
	}
	keepsAuth, err := c.accountForAuth(rules)
	if err != nil {
		return err
	}
	for _, name := range authBuckets {
		if keepsAuth {
			buckets[name] = rules.auth.Buckets[name].Pairs
		}
	}
	for _, alarm := range rules.db.alarms.list() {
		c.account.warnf("The %s alarm of member %x was cleared.", alarm.Kind, alarm.MemberID)
	}
	if len(c.account.Holes)+len(c.account.Affected) > 0 {
		if err := c.account.findOwnerless(result, names); err != nil {
			return err
		}
	}
	if err := c.write(ctx, result, buckets); err != nil || !keepsAuth || len(rules.authTail) == 0 {
		return err
	}
	return applier.Edit(c.path, func(db *applier.DB) error { return rules.applyAuth(db, c.serverVersion) })
}

func (c *combining) write(ctx context.Context, result *merge.Result, buckets map[string][]boltfile.Pair) error {
	file, err := os.OpenFile(c.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var total int64
	for _, db := range c.databases {
		total = max(total, int64(len(db.mapped.Bytes)))
	}
	flusher, meter := fileio.NewFlusher(file), fileio.Meter(c.Progress, total)
	err = result.Write(ctx, c.path, buckets, c.account.Last.Index, func(n int64) {
		flusher.Flush()
		meter(n)
	})
	return cmp.Or(err, flusher.Finish(), file.Close())
}

// commitsByTrust puts the members' first, and then the newest. A backup's index may be that of an earlier cluster.
func (c *combining) commitsByTrust() (commits []*merge.Commit) {
	for _, ofMember := range []bool{true, false} {
		first := len(commits)
		for _, db := range c.databases {
			if db.OfMember == ofMember {
				commits = append(commits, db.Commits...)
			}
		}
		slices.SortStableFunc(commits[first:], func(a, b *merge.Commit) int { return cmp.Compare(b.Index, a.Index) })
	}
	return commits
}

// firstWith returns the first commit in which these buckets are whole, or nil.
func firstWith(commits []*merge.Commit, buckets ...string) *merge.Commit {
	for _, commit := range commits {
		if !slices.ContainsFunc(buckets, func(name string) bool { return !commit.Buckets[name].Whole }) {
			return commit
		}
	}
	return nil
}

// accountForAuth reports whether the users and roles are kept. Authentication is never turned off unasked.
func (c *combining) accountForAuth(rules *rules) (keeps bool, _ error) {
	unchanged := rules.seenRevision <= rules.db.authRevision && !rules.missedEnable
	current := rules.auth != nil && (rules.auth.Index >= c.span.Base || unchanged)
	switch {
	case current:
		return true, nil
	case rules.auth != nil && rules.db.accounts.enabled:
		c.account.lostf("The users and roles are those of %s. Some have been changed since.", rules.auth.Database.Name)
		return true, nil
	case rules.auth == nil && !rules.everUsed:
		c.account.lostf("The users and roles, if there were any, cannot be read. Nothing shows that authentication was on.")
		return false, nil
	case !c.DisableAuth:
		return false, fileio.Bad(ErrAuthLost)
	}
	c.account.lostf("The users and roles cannot be read, so authentication is OFF. Make them again, and turn it on.")
	return false, nil
}

func (c *combining) describeMerge() string {
	var from []string
	for _, db := range c.databases {
		from = append(from, db.Name)
	}
	if c.span.Last() > c.span.Base {
		from = append(from, fmt.Sprintf("entries %d to %d of the log", c.span.Base+1, c.span.Last()))
	}
	return "No whole database is continued by the log, so the keys are put together from " +
		english.OxfordWordSeries(from, "and") + "."
}
