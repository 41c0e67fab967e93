// Package archive recognizes, reads and writes the forms in which backups are kept.
package archive

import (
	"io"
	"io/fs"
	"os"
	"time"

	"filippo.io/age"

	"github.com/requorum/requorum/snapshot/internal/salvage"
)

// The limits on what Unpack reads.
const (
	// DefaultMaxBytes is four times the largest quota that etcd advises.
	DefaultMaxBytes = 32 << 30
	// MaxFileBytes bounds the sum of Contents.Files, and maxFiles their number.
	MaxFileBytes = 64 << 20
	maxFiles     = 10_000
	// MaxDepth is how many layers may lie around a database.
	MaxDepth = 6
)

// Input is a backup to read: a Path, or else a Reader.
type Input struct {
	// Path is a file, an etcd data or member directory, or a directory that
	// OpenShift's cluster-backup.sh wrote.
	Path string
	// Reader is read once, in order. Size is its length, or 0 if that is unknown.
	Reader io.Reader
	Size   int64
	// Name stands for the input in errors. It is Path if empty.
	Name string
}

// Options are for Unpack.
type Options struct {
	// Damaged leaves the database unchecked, and takes a file of no known kind for one that has lost its header.
	Damaged    bool
	Identities []age.Identity
	// TempDir is empty for the system's temporary directory.
	TempDir string
	// MaxBytes bounds what any layer may expand to. It is 0 for DefaultMaxBytes.
	MaxBytes int64
	// Progress, if set, is told how many bytes of the input have been read.
	Progress func(done, total int64)
}

// Kind names a layer of a backup, or what lies at its centre.
type Kind string

// The kinds. Sniff tells the first six.
const (
	Snapshot Kind = "snapshot"
	Gzip     Kind = "gzip"
	Zstd     Kind = "zstd"
	Zip      Kind = "zip"
	Tar      Kind = "tar"
	Age      Kind = "age"

	Bundle    Kind = "bundle"
	Database  Kind = "raw-db"
	DataDir   Kind = "data-dir"
	OpenShift Kind = "openshift"
)

// Format lists a backup's layers from the outside in, such as age, zstd,
// bundle, snapshot.
type Format []Kind

// File is an entry of a bundle, or of OpenShift's resources. It is part of the stored format, so no facade exports it.
type File struct {
	// Name is a relative path with slashes, and without "." or "..".
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// Contents is an unpacked backup.
type Contents struct {
	// Source is the input itself if that is plain, and otherwise lasts until Close.
	// Whatever reads all of it checks its hash: snapshot.Inspect, List, Values, Save and the restores.
	Source salvage.Source
	Format Format
	// Taken is zero unless the content says.
	Taken time.Time
	// Files are a bundle's other files, or OpenShift's static pod resources.
	Files []File

	temp string
}

// Close removes the temporary files.
func (c *Contents) Close() error { return os.RemoveAll(c.temp) }

// PackOptions are for Pack. With none of them, it writes the plain snapshot.
type PackOptions struct {
	Compress   bool
	Recipients []age.Recipient
	// Bundle adds a manifest and Files, and always compresses.
	Bundle bool
	Files  []File
	// Taken is recorded in a bundle. It is now if zero.
	Taken time.Time
	// Progress, if set, is told how many bytes of the snapshot have been read.
	Progress func(done, total int64)
}
