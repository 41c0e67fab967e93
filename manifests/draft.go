package manifests

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/internal/systemd"
	"github.com/requorum/requorum/manifests/internal/text"
)

// maxEdits is far above the dozen that the most tangled real configuration needs.
const maxEdits = 64

// draft is a host's files with edits laid over them.
type draft struct {
	fsys    *hostfs.FS
	service Service
	allowed []string
	changed map[string][]byte
}

func newDraft(s Search, service Service, allowed []string) *draft {
	return &draft{fsys: s.files(), service: service, allowed: allowed, changed: map[string][]byte{}}
}

func (d *draft) lay(edit text.Edit) {
	d.changed[edit.Path] = edit.Content
	d.fsys.Lay(edit.Path, edit.Content)
}

func (d *draft) mayEdit(path string) bool {
	return slices.Contains(d.allowed, path) && (d.service.Kind != Systemd || systemd.Editable(d.fsys, path))
}

// editUntilDone lays edits until next, which reads the draft afresh, returns the zero Edit.
func (d *draft) editUntilDone(next func() (text.Edit, error)) error {
	for range maxEdits {
		edit, err := next()
		switch {
		case err != nil || edit.Path == "":
			return err
		case !d.mayEdit(edit.Path):
			return fmt.Errorf("an upgrade or a reboot would undo an edit to %s; move it to /etc", edit.Path)
		}
		d.lay(edit)
	}
	return errors.New("edits do not take effect; change it by hand")
}

func (d *draft) files() (files []File) {
	for _, path := range slices.Sorted(maps.Keys(d.changed)) {
		files = append(files, File{Path: path, Content: d.changed[path]})
	}
	return files
}
