package backup

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/requorum/requorum/snapshot/backup/internal/recognize"
	"github.com/requorum/requorum/snapshot/backup/internal/store"
	"github.com/requorum/requorum/snapshot/internal/archive"
)

// Entry is a file in a store.
type Entry struct {
	// Name is its path or s3:// URL.
	Name string `json:"name"`
	// Taken is the time in its name, or else that of its last change.
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	// Format lists the layers that a glance shows, from the outside in.
	Format []string `json:"format"`

	object store.Object
	// newest says that no backup in the store is newer.
	newest bool
}

// List returns a store's backups, newest first, and the names of its other files. It verifies none of them.
func List(ctx context.Context, name string, options Options) (backups []Entry, others []string, _ error) {
	at, err := locate(ctx, name, options)
	if err != nil {
		return nil, nil, err
	}
	return at.list(ctx)
}

func (p *place) list(ctx context.Context) (backups []Entry, others []string, _ error) {
	for entry, err := range p.entries(ctx) {
		switch {
		case err != nil:
			return nil, nil, err
		case entry.Format == nil:
			others = append(others, entry.Name)
		default:
			backups = append(backups, entry)
		}
	}
	return backups, others, nil
}

func (p *place) entry(object store.Object, format archive.Format) *Entry {
	return &Entry{
		Name: p.store.Locate(object.Name), Taken: recognize.Taken(object.Name, object.Modified), Bytes: object.Bytes,
		Format: formatNames(format), object: object,
	}
}

// entries yields every file, newest first. Those that are no backups have no Format.
func (p *place) entries(ctx context.Context) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		all, err := p.files(ctx)
		if err != nil {
			yield(Entry{}, blame(err))
			return
		}
		newest := true
		for _, entry := range all {
			var err error
			if entry.Format == nil && !recognize.Unfinished(entry.object.Name) {
				entry.Format, err = p.glance(ctx, entry.object)
			}
			if errors.Is(err, fs.ErrNotExist) {
				continue // pruned meanwhile
			}
			if errors.Is(err, fs.ErrPermission) && !recognize.Suggestive(entry.object.Name) {
				err = nil // somebody else's
			}
			entry.newest, newest = newest, newest && entry.Format == nil
			if !yield(*entry, blame(err)) {
				return
			}
		}
	}
}

func (p *place) files(ctx context.Context) (all []*Entry, _ error) {
	if p.only != nil {
		return []*Entry{p.only}, nil
	}
	objects, err := p.store.List(ctx)
	for _, object := range objects {
		// A file with one of our own names is a backup, if perhaps a ruined one, and must not be passed over.
		all = append(all, p.entry(object, recognize.Own(object.Name)))
	}
	slices.SortFunc(all, func(a, b *Entry) int { return cmp.Or(b.Taken.Compare(a.Taken), cmp.Compare(b.Name, a.Name)) })
	return all, err
}

func (p *place) glance(ctx context.Context, object store.Object) ([]string, error) {
	if object.Bytes == 0 {
		return nil, nil
	}
	file, err := p.store.Open(ctx, object)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	format, err := recognize.Content(object.Name, file, object.Bytes, p.identities)
	return formatNames(format), err
}
