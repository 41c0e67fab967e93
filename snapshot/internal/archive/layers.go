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

// MaxWindowBytes is the most that the zstd program accepts by default.
const MaxWindowBytes = 128 << 20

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
		if z, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxWindowBytes)); err == nil {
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
	plain, err := age.Decrypt(Unarmored(in, head), u.opts.Identities...)
	var mismatch *age.NoIdentityMatchError
	if errors.As(err, &mismatch) {
		return nil, bad.Errorf("%s is encrypted with age for another key: none of the identities given opens it", u.name)
	}
	return plain, err
}

// Unarmored returns an age file in its binary form. head is what has been peeked at in in.
func Unarmored(in *bufio.Reader, head []byte) io.Reader {
	start := armorStart(head)
	if start < 0 {
		return in
	}
	_, _ = in.Discard(start) // it is in the buffer
	return armor.NewReader(in)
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
