package archive

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/fileio"
)

// Unpack opens a backup by its content, and checks each layer's own checksum and
// that the database has all its pages. It leaves the database's hash and pages
// to whatever reads Contents.Source. The caller closes the result.
func Unpack(ctx context.Context, in Input, opts Options) (*Contents, error) {
	opts.MaxBytes = cmp.Or(opts.MaxBytes, DefaultMaxBytes)
	u := &unpacker{ctx: ctx, opts: opts, name: cmp.Or(in.Name, in.Path, "the backup")}
	u.Source.TempDir = opts.TempDir
	var err error
	switch {
	case in.Path != "":
		err = u.path(in.Path)
	case in.Reader != nil:
		err = u.stream(u.input(in.Reader, in.Size))
	default:
		err = fileio.Badf("no backup was given")
	}
	if err = cmp.Or(ctx.Err(), u.failure, err); err != nil {
		return nil, errors.Join(err, u.Close())
	}
	return &u.Contents, nil
}

type unpacker struct {
	Contents
	ctx  context.Context
	opts Options
	name string
	// failure is the first error of any reader. The layers inside that reader would report it as their own corruption.
	failure error
	// metered says that Progress already follows an outer layer.
	metered      bool
	depth, temps int
	// spooled and held count the bytes in temporary files and in Files.
	spooled, held int64
}

func (u *unpacker) path(path string) error {
	f, err := u.open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return u.directory(path)
	case !info.Mode().IsRegular():
		// Only closing a pipe ends a read that its writer has stalled.
		defer context.AfterFunc(u.ctx, func() { _ = f.Close() })()
		return u.stream(u.input(f, 0))
	}
	head := make([]byte, SniffBytes)
	n, err := f.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch kind, known := Sniff(head[:n]); {
	case kind == Snapshot, !known && u.opts.Damaged:
		return u.database(path)
	case kind == Zip:
		if err := u.enter(Zip); err != nil {
			return err
		}
		return u.zip(f, info.Size())
	}
	return u.stream(u.input(f, info.Size()))
}

func (u *unpacker) enter(layer Kind) error {
	if u.depth++; u.depth > MaxDepth {
		return fileio.Badf("%s is nested more than %d layers deep; unpack it by hand", u.name, MaxDepth)
	}
	u.Format = append(u.Format, layer)
	return nil
}

// stream unpacks r, and reads it to its end, where the checksums are.
func (u *unpacker) stream(r io.Reader) error {
	in := bufio.NewReaderSize(r, 64<<10)
	head, err := in.Peek(SniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch kind, ok := Sniff(head); {
	case len(head) == 0:
		return fileio.Badf("%s is empty; use another backup", u.subject())
	case !ok:
		return fileio.Badf("%s is not a backup, or its start is corrupt: "+
			"it is no etcd snapshot or database, nor gzip, zstd, zip, tar or age", u.subject())
	case kind == Snapshot:
		return u.streamedDatabase(in, head)
	default:
		if err := u.enter(kind); err != nil {
			return err
		}
		if err := u.layer(kind, in, head); err != nil {
			return err
		}
	}
	_, err = io.Copy(io.Discard, in)
	return err
}

// subject names what has been reached so far.
func (u *unpacker) subject() string {
	if len(u.Format) == 0 {
		return u.name
	}
	return "the content of " + u.name
}

func (u *unpacker) streamedDatabase(r io.Reader, head []byte) error {
	// bbolt grows a file by 16 MiB more than it needs, and the header may be one commit old.
	const slackBytes = 1 << 30
	claimed, _ := boltfile.ClaimedSize(head)
	if claimed > u.opts.MaxBytes {
		return u.tooBig(u.opts.MaxBytes)
	}
	if claimed > 0 {
		r = u.bounded(r, Snapshot, claimed+slackBytes)
	}
	path, err := u.spool(r, nil)
	if err != nil {
		return err
	}
	return u.database(path)
}

func (u *unpacker) database(path string) error {
	shape, err := boltfile.MeasureSnapshot(u.ctx, path, u.subject())
	kind := Database
	if shape.Hash != nil {
		kind = Snapshot
	}
	u.Source.File, u.Source.Label, u.Format = path, u.subject(), append(u.Format, kind)
	if u.opts.Damaged {
		return nil
	}
	return err
}

// tempPath returns a new name in the temporary directory. No name that an
// archive gives is ever used as a path.
func (u *unpacker) tempPath() (path string, err error) {
	if u.temp == "" {
		if u.temp, err = os.MkdirTemp(u.opts.TempDir, "requorum-backup-"); err != nil {
			return "", err
		}
	}
	u.temps++
	return filepath.Join(u.temp, strconv.Itoa(u.temps)), nil
}

// spool writes r to a temporary file, and to hash if that is not nil.
func (u *unpacker) spool(r io.Reader, hash io.Writer) (string, error) {
	path, err := u.tempPath()
	if err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	limited := &io.LimitedReader{R: r, N: u.opts.MaxBytes - u.spooled}
	err = errors.Join(fileio.Copy(u.ctx, f, limited, hash, func(n int64) { u.spooled += n }), f.Close())
	if err == nil && limited.N == 0 {
		if n, _ := io.CopyN(io.Discard, r, 1); n > 0 {
			err = u.tooBig(u.opts.MaxBytes)
		}
	}
	return path, err
}

// layer unpacks what lies inside in, which starts with head.
func (u *unpacker) layer(kind Kind, in io.Reader, head []byte) error {
	switch {
	case kind == Tar:
		return u.tar(in)
	case kind == Zip:
		return u.streamedZip(in)
	case kind == Age && len(u.opts.Identities) == 0:
		return fileio.Badf("%s is encrypted with age; give the identity that opens it", u.name)
	}
	content, err := decode(kind, in, head, u.opts.Identities)
	switch {
	case errors.As(err, new(*age.NoIdentityMatchError)):
		return fileio.Badf("%s is encrypted with age for another key: none of the identities given opens it", u.name)
	case errors.Is(err, fileio.ErrBad):
		return err
	case err != nil:
		return u.broken(kind, err)
	}
	defer content.Close()
	return u.stream(u.bounded(content, kind, u.opts.MaxBytes))
}

// decode decompresses or decrypts in, which starts with head.
func decode(kind Kind, in io.Reader, head []byte, identities []age.Identity) (io.ReadCloser, error) {
	switch kind {
	case Gzip:
		return gzip.NewReader(in)
	case Zstd:
		const maxWindowBytes = 128 << 20 // the most that the zstd program accepts by default
		// With one worker, the decoder reads on the caller's goroutine, and only when asked.
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
		return z.IOReadCloser(), err
	case Age:
		if start := armorStart(head); start >= 0 {
			text := fileio.DecodeText(in)
			_, _ = io.CopyN(io.Discard, text, int64(start)) // these bytes of head are already buffered
			in = armor.NewReader(text)
		}
		plain, err := age.Decrypt(in, identities...)
		return io.NopCloser(plain), err
	}
	return nil, fmt.Errorf("%s is neither compression nor encryption", kind)
}

// streamedZip needs a file, since a zip's index is at its end.
func (u *unpacker) streamedZip(in io.Reader) error {
	before := u.spooled
	path, err := u.spool(in, nil)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	size := u.spooled - before
	u.spooled = before
	return errors.Join(u.zip(f, size), f.Close(), os.Remove(path))
}
