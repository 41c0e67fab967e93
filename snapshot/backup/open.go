package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/requorum/requorum/snapshot/backup/internal/recognize"
	"github.com/requorum/requorum/snapshot/backup/internal/scratch"
	"github.com/requorum/requorum/snapshot/backup/internal/store"
	"github.com/requorum/requorum/snapshot/internal/archive"
	"github.com/requorum/requorum/snapshot/internal/bad"
)

// errNoTempDir ends the error for a backup that was never read, as there was nowhere to unpack it.
var errNoTempDir = errors.New("choose another place with --temp-dir")

// choose returns the backup that the name means.
func (p *place) choose(ctx context.Context) (Entry, error) {
	if p.only != nil {
		return *p.only, nil
	}
	for entry, err := range p.entries(ctx) {
		if err != nil || entry.Format != nil {
			return entry, err
		}
	}
	return Entry{}, bad.Errorf("%s holds %w; its subdirectories are not searched", p.store.Locate(""), errNoBackup)
}

func (p *place) open(ctx context.Context, entry Entry) (_ *Backup, err error) {
	b := &Backup{Name: entry.Name}
	if b.work, err = scratch.New(p.TempDir); err != nil {
		return nil, bad.Errorf("%w; %w", err, errNoTempDir)
	}
	contents, err := p.unpack(ctx, entry, b.work)
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.Taken, b.Format, b.Source = cmp.Or(contents.Taken, entry.Taken).UTC(), formatNames(contents.Format), contents.Source
	b.Source.TempDir, b.Source.Progress = b.work.Path, p.Progress
	for _, file := range contents.Files {
		b.Files = append(b.Files, File(file))
	}
	return b, nil
}

func (p *place) unpack(ctx context.Context, entry Entry, work *scratch.Dir) (*archive.Contents, error) {
	_, local := p.store.(store.Directory)
	if limit := cmp.Or(p.MaxBytes, DefaultMaxBytes); entry.Bytes > limit && !local {
		return nil, bad.Errorf("%s is over the limit of %s; raise it with --max-size", entry.Name, humanize.IBytes(uint64(limit)))
	}
	path, err := p.store.Fetch(ctx, entry.object, work.Join("download"), p.progress)
	if err != nil {
		return nil, blame(err)
	}
	if local && p.only == nil && recognize.IsOpenShift(entry.object.Name) && entry.newest {
		path = p.store.Locate("") // for the static pod resources beside it
	}
	identities := slices.Clone(p.identities)
	if p.passphrase != nil {
		identities = append(identities, p.passphrase)
	}
	return archive.Unpack(ctx, archive.Input{Path: path, Name: entry.Name},
		archive.Options{Identities: identities, TempDir: work.Path, MaxBytes: p.MaxBytes, Progress: p.Progress})
}
