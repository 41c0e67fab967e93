package changes

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/requorum/requorum/manifests"
)

const renewalFile = "renewed.json"

// storedRenewal is renewed.json.
type storedRenewal struct {
	Version int        `json:"version"`
	Files   []original `json:"files"`
}

// Renewal is the certificates that one run has renewed on a host.
// It is apart from the Run, as no fence need go with it.
type Renewal struct {
	run   string
	store Store
	files fileLog
}

// LoadRenewal returns an empty one if the run has renewed nothing here.
func (s Store) LoadRenewal(run string) (*Renewal, error) {
	var stored storedRenewal
	if err := readRunFile(s, run, renewalFile, &stored, &stored.Version); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &Renewal{run: run, store: s, files: fileLog{stored.Files}}, nil
}

// Write rewrites files, and keeps their originals first.
func (r *Renewal) Write(files []manifests.File) error {
	return r.files.write(filesOf(files), func(int) error {
		path := r.store.runPath(r.run, renewalFile)
		if err := MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		return WriteJSON(path, storedRenewal{Version: formatVersion, Files: r.files.originals})
	})
}

// Wrote reports whether the run has rewritten a file.
func (r *Renewal) Wrote(path string) bool { return r.files.originalOf(path) != nil }

// PutBack returns every file to its original, and keeps a copy of what each holds now.
func (r *Renewal) PutBack() error { return r.files.putBack(r.store.runPath(r.run, "renewed")) }
