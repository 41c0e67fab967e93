package archive

import (
	"bufio"
	"errors"
	"io"
	"os"

	"filippo.io/age"
	"filippo.io/age/armor"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/requorum/requorum/snapshot/internal/bad"
)

// maxWindowBytes is the most that the zstd program accepts by default.
const maxWindowBytes = 128 << 20

// layer unpacks what lies inside in, which starts with head.
func (u *unpacker) layer(kind Kind, in *bufio.Reader, head []byte) error {
	var inner io.Reader
	var err error
	switch kind {
	case Tar:
		return u.tar(in)
	case Zip:
		return u.streamedZip(in)
	case Age:
		inner, err = u.decrypt(in, head)
	case Gzip:
		inner, err = gzip.NewReader(in)
	case Zstd:
		var z *zstd.Decoder
		// With one worker it reads on this goroutine, and only when asked.
		if z, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes)); err == nil {
			defer z.Close()
		}
		inner = z
	}
	if errors.Is(err, bad.Err) {
		return err
	} else if err != nil {
		return u.broken(kind, err)
	}
	return u.stream(u.bounded(inner, kind, u.opts.MaxBytes))
}

func (u *unpacker) decrypt(in *bufio.Reader, head []byte) (io.Reader, error) {
	if len(u.opts.Identities) == 0 {
		return nil, bad.Errorf("%s is encrypted with age; give the identity that opens it", u.name)
	}
	var sealed io.Reader = in
	if start := armorStart(head); start >= 0 {
		_, _ = in.Discard(start) // it has been peeked at
		sealed = armor.NewReader(in)
	}
	plain, err := age.Decrypt(sealed, u.opts.Identities...)
	var mismatch *age.NoIdentityMatchError
	if errors.As(err, &mismatch) {
		return nil, bad.Errorf("%s is encrypted with age for another key: none of the identities given opens it", u.name)
	}
	return plain, err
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
