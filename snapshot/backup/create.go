package backup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"github.com/requorum/requorum/snapshot/backup/internal/keys"
	"github.com/requorum/requorum/snapshot/backup/internal/recognize"
	"github.com/requorum/requorum/snapshot/backup/internal/scratch"
	"github.com/requorum/requorum/snapshot/backup/internal/store"
	"github.com/requorum/requorum/snapshot/internal/bad"
)

// Form says how a backup is written. The zero value is a plain snapshot, as etcdctl writes it.
type Form struct {
	Compress bool
	// Bundle adds other files. It is always compressed, and is encrypted unless NoEncrypt is set.
	Bundle bool
	// Recipients are age's public keys, or files of them. With none, encryption uses Options.Passphrase.
	Recipients []string
	// Encrypt asks for encryption where neither Bundle nor Recipients does.
	Encrypt, NoEncrypt bool
	// Overwrite allows the backup to replace a file of its name.
	Overwrite bool
}

// NeedsPassphrase reports whether writing this form will call Options.Passphrase.
func (f Form) NeedsPassphrase() bool { return f.encrypted() && len(f.Recipients) == 0 }

func (f Form) encrypted() bool {
	return !f.NoEncrypt && (f.Encrypt || f.Bundle || len(f.Recipients) > 0)
}

func (f Form) plain() bool { return !f.Compress && !f.Bundle && !f.encrypted() }

func (f Form) extension() string { return recognize.Extension(f.Bundle, f.Compress, f.encrypted()) }

// Check finds the faults that show without a passphrase or a destination.
func (f Form) Check() error {
	_, err := f.publicKeys()
	return err
}

func (f Form) publicKeys() ([]age.Recipient, error) {
	if f.NoEncrypt && (f.Encrypt || len(f.Recipients) > 0) {
		return nil, bad.Errorf("--no-encrypt contradicts --encrypt and --age-recipient; drop one side")
	}
	return keys.Recipients(f.Recipients)
}

// Create checks where and how a backup is to be written, before any data is read. The caller closes the draft.
//
// dest is a store if it is a directory, ends in a slash, or is in S3 and has no ending such as ".db". It is otherwise a file.
func Create(ctx context.Context, dest string, form Form, options Options) (_ *Draft, err error) {
	d := &Draft{form: form}
	if d.at, err = newPlace(dest, options); err != nil {
		return nil, err
	}
	if err := d.aimAt(ctx, dest); err != nil {
		return nil, err
	}
	if err := d.checkName(ctx); err != nil {
		return nil, err
	}
	if d.recipients, err = d.findRecipients(); err != nil {
		return nil, err
	}
	if err := d.makeRoom(); err != nil {
		return nil, errors.Join(bad.Errorf("%w", err), d.Close())
	}
	return d, nil
}

func (d *Draft) aimAt(ctx context.Context, dest string) error {
	if strings.HasPrefix(dest, store.Scheme) {
		s3, err := d.at.s3(ctx, dest)
		if err != nil {
			return err
		}
		d.at.store = s3
		if parent, base := s3.Parent(); namesFile(base) && !strings.HasSuffix(dest, "/") {
			d.at.store, d.name = parent, base
		}
		return nil
	}
	info, err := os.Stat(dest)
	switch {
	case strings.HasSuffix(dest, "/") || err == nil && info.IsDir():
		d.at.store = store.Directory(dest)
	case dest == "-" || err == nil && !info.Mode().IsRegular():
		return bad.Errorf("%s is not a file; a backup is verified before it is named, so it cannot go to a pipe or a device", dest)
	default:
		d.at.store, d.name = store.Directory(filepath.Dir(dest)), filepath.Base(dest)
	}
	return nil
}

func (d *Draft) checkName(ctx context.Context) error {
	if ending := filepath.Ext(d.name); (ending == ".age" || ending == ".zst") && !strings.Contains(d.form.extension(), ending) {
		return bad.Errorf("the name %s promises what was not asked for; add --compress for .zst, or --age-recipient or --encrypt for .age", d.name)
	}
	if d.name == "" || d.form.Overwrite {
		return nil
	}
	_, err := d.at.store.Stat(ctx, d.name)
	switch {
	case err == nil:
		return errTaken(d.at.store.Locate(d.name))
	// Credentials may be allowed to write and not to read. The write itself checks again.
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
		return nil
	case errors.As(err, new(*fs.PathError)):
		return bad.Errorf("%w", err)
	}
	return blame(err)
}

func errTaken(name string) error {
	return bad.Errorf("%s exists; choose another name, give a directory, or add --overwrite", name)
}

func (d *Draft) findRecipients() ([]age.Recipient, error) {
	if !d.form.NeedsPassphrase() {
		return d.form.publicKeys()
	}
	if d.at.passphrase == nil {
		return nil, bad.Errorf("the backup is to be encrypted, and there is neither a recipient nor a passphrase")
	}
	passphrase, err := d.at.passphrase()
	if err != nil {
		return nil, bad.Errorf("%w", err)
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return nil, bad.Errorf("%w", err)
	}
	return []age.Recipient{recipient}, nil
}

// makeRoom keeps a local backup on its own file system from the start, and what is to be encrypted away from there.
func (d *Draft) makeRoom() (err error) {
	dir, local := d.at.store.(store.Directory)
	if local {
		if err := os.MkdirAll(string(dir), 0o700); err != nil {
			return err
		}
		if d.outbox, err = scratch.New(string(dir)); err != nil {
			return err
		}
	}
	if local && d.form.plain() {
		d.work = d.outbox
		return nil
	}
	if d.work, err = scratch.New(d.at.TempDir); !local {
		d.outbox = d.work
	}
	return err
}
