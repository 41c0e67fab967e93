package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/merge"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// ErrAuthLost says that only Options.DisableAuth lets a salvage go on.
var ErrAuthLost = errors.New("etcd's users and roles cannot be read, and its authentication was or may have been on")

// MaxSources bounds the sources and the spares of one salvage.
const MaxSources = 64

// Options are for Combine.
type Options struct {
	// Sources may be damaged anywhere. One with nothing but Dirs.WAL gives only its log. The first that has a log, or
	// else the first of all, says which history is meant, and a source of another history is an error.
	Sources []Source `json:"sources"`
	// Spares are database files that are used if they prove to be of that history, and passed over if not.
	Spares []Source `json:"spares,omitempty"`
	// ToRevision, unless it is 0, ends the data there. It needs a whole database that is no newer.
	ToRevision int64 `json:"toRevision,omitempty"`
	// AcceptDataLoss allows a result that is not complete.
	AcceptDataLoss bool `json:"acceptDataLoss,omitempty"`
	// DisableAuth allows a result with no users and authentication off. See ErrAuthLost.
	DisableAuth bool `json:"disableAuth,omitempty"`
	// Progress, if set, is told how many bytes of the work are done.
	Progress func(done, total int64) `json:"-"`
}

// combining is one Combine under way.
type combining struct {
	Options
	*sources
	account Account
	// path is that of the new database, in the directory work.
	work, path string

	log *raftlog.Log
	// span is the part of the joined log that is used.
	span *raftlog.Span
}

// Combine makes the most complete snapshot file that the sources allow. It first tries each whole database with the
// joined logs (whole.go), and then merges the records of all (pages.go).
//
// For an incomplete result that is not accepted, it returns the account, and an error that wraps ErrDamaged.
func Combine(ctx context.Context, options Options, file string) (Account, error) {
	if err := options.check(file); err != nil {
		return Account{}, err
	}
	c := &combining{Options: options, sources: &sources{}}
	defer c.close()
	err := fileio.GuardMmap(func() error { return c.run(ctx, file) })
	if errors.Is(err, fileio.ErrMmapFault) {
		err = fmt.Errorf("a source %w", errChanged)
	}
	if err != nil && c.account.Verdict == "" {
		return Account{}, err
	}
	return c.account, err
}

func (o Options) check(file string) error {
	if n := len(o.Sources) + len(o.Spares); len(o.Sources) == 0 || n > MaxSources {
		return fileio.Badf("a salvage takes from 1 to %d sources, and was given %d", MaxSources, n)
	}
	for _, src := range o.Sources {
		if err := checkOutside(file, src); err != nil {
			return err
		}
	}
	return nil
}

func (c *combining) run(ctx context.Context, file string) (err error) {
	if err := c.open(ctx, c.Options); err != nil {
		return err
	}
	if c.work, err = fileio.PartialDir(file); err != nil {
		return err
	}
	defer fileio.Discard(c.work)
	c.path, c.log = filepath.Join(c.work, "db"), raftlog.Join(c.logs...)
	for err = errRetry; errors.Is(err, errRetry); {
		err = c.build(ctx)
	}
	if err := cmp.Or(c.checkUnchanged(), err); err != nil {
		return err
	}
	if c.ToRevision == 0 {
		c.accountForLogEnd()
	}
	c.account.Damage, c.account.Warnings = c.damage(), slices.Concat(c.warnings, c.unreached(), c.account.Warnings)
	if c.account.conclude(); c.account.Verdict != Complete && !c.AcceptDataLoss {
		return fileio.Badf("the data %w, and what can be salvaged is incomplete", ErrDamaged)
	}
	if err = cmp.Or(appendHash(ctx, c.path, nil), ctx.Err()); err == nil {
		err = fileio.Publish(c.path, file, os.Rename)
	}
	if err != nil {
		c.account = Account{}
	}
	return err
}

// errRetry says that a database has been found to be of another history, and was taken out.
var errRetry = errors.New("try again")

func (c *combining) build(ctx context.Context) error {
	c.chooseSpan()
	records, err := c.merge(ctx, func(*image) bool { return true })
	if err != nil {
		return err
	}
	if done, err := c.fromWhole(ctx, records); done || err != nil {
		return err
	}
	if c.ToRevision > 0 {
		return fileio.Badf("no whole database from revision %d or before can be continued with the log. %s",
			c.ToRevision, strings.Join(slices.Concat(c.unreached(), c.damage(), []string{"Give another backup."}), " "))
	}
	return c.fromPages(ctx, records)
}

func (c *combining) merge(ctx context.Context, wanted func(*image) bool) (*merge.Records, error) {
	var databases []*merge.Database
	for _, db := range c.databases {
		if wanted(db) {
			databases = append(databases, db.Database)
		}
	}
	return merge.Merge(ctx, databases)
}

// chooseSpan takes the last part of the log that continues a database, or else the last of all.
func (c *combining) chooseSpan() {
	c.span = &raftlog.Span{}
	if len(c.log.Spans) > 0 {
		c.span = c.log.Spans[len(c.log.Spans)-1]
	}
	for _, span := range slices.Backward(c.log.Spans) {
		continues := func(db *image) bool { return db.Index() >= max(span.Base, 1) && db.Index() <= span.Last() }
		if slices.ContainsFunc(c.databases, continues) || c.founds(span) {
			c.span = span
			return
		}
	}
}

// founds reports whether a span starts from the empty database of a new cluster.
func (c *combining) founds(span *raftlog.Span) bool {
	return span.Base == 0 && span.Last() > 0 && c.log.RestoredAt == 0
}

// unreached has a sentence for each backup that is older than the log.
func (c *combining) unreached() (sentences []string) {
	for _, db := range c.databases {
		if !db.OfMember && !db.spare && db.Index() < c.span.Base {
			sentences = append(sentences, fmt.Sprintf("The log does not reach back to %s, which ends at entry %d: "+
				"the log starts at entry %d.", db.Name, db.Index(), c.span.Base+1))
		}
	}
	return sentences
}

// accountForLogEnd finds the signs that the members had more entries than could be read.
func (c *combining) accountForLogEnd() {
	if c.members == 0 {
		return
	}
	reached, received := c.account.Last.Index, false
	for _, db := range c.databases {
		received = received || db.received && db.Index() == reached
	}
	highest := max(c.log.Commit, c.log.Snapshot)
	for _, span := range c.log.Spans {
		highest = max(highest, span.Last())
	}
	whole := slices.DeleteFunc(slices.Clone(c.logs), func(l *raftlog.Log) bool {
		return len(l.Spans) == 0 || l.Spans[len(l.Spans)-1].Last() < reached || l.Hidden > 0
	})
	switch {
	case highest > reached:
		c.account.lostEnd("No log can be read past entry " + fmt.Sprint(reached, ". ") + lostEntries(reached+1, highest))
	case len(whole) == 0 && !received:
		c.account.lostEnd(fmt.Sprintf("No log can be read to its end, past entry %d.", reached))
	case len(whole) == 0 || slices.ContainsFunc(whole, func(l *raftlog.Log) bool { return l.OddEnd == "" }):
	case len(c.damage()) > 0:
		c.account.lostEnd("The log " + whole[0].OddEnd + ".")
	default:
		c.account.warnf("The log %s. Any write after entry %d is missing.", whole[0].OddEnd, reached)
	}
}

// lastPosition is the end of the span, or of a member's database that has gone further.
func (c *combining) lastPosition() Position {
	last := Position{c.span.Term(c.span.Last()), c.span.Last()}
	for _, db := range c.databases {
		if db.OfMember || c.members == 0 {
			last.Index = max(last.Index, db.Index())
		}
	}
	return last
}
