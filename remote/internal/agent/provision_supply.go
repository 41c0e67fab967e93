package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/durable"
	"github.com/requorum/requorum/remote/internal/service"
)

const (
	supplyVersion = 1
	supplyFile    = "provided.json"
	// supplyDir holds the copies. They may be keys, so "runs clean" deletes them.
	supplyDir = "provided"
)

// supply is what one run has put on a host that lacked it. Each change is noted before it is made.
type supply struct {
	Version int           `json:"version"`
	Run     string        `json:"run"`
	Etcd    fencedProgram `json:"etcd"`
	Kubelet string        `json:"kubelet,omitempty"`
	// Enabled says that the run enabled the unit.
	Enabled bool           `json:"enabled"`
	Dirs    []string       `json:"dirs,omitempty"`
	Files   []suppliedFile `json:"files,omitempty"`
	// Unfinished says that the configuration is being rebuilt, and no run has yet read it back whole.
	Unfinished bool `json:"unfinished"`
	Withdrawn  bool `json:"withdrawn"`
}

type suppliedFile struct {
	Path string `json:"path"`
	// Replaced is set if there was a file before, whose content is then in supplyDir.
	Replaced *durable.Attributes `json:"replaced,omitempty"`
}

// loadSupply returns an error that wraps fs.ErrNotExist when the run has provided nothing here.
func (a *Agent) loadSupply(run string) (*supply, error) {
	sup, _, err := readRunFile(a, run, supplyFile, supplyVersion, func(sup *supply) int { return sup.Version })
	return sup, err
}

func (a *Agent) saveSupply(sup *supply) error { return saveRunFile(a, sup.Run, supplyFile, sup) }

// unfinished lists the supplies that were cut short, after which a configuration may look whole and not be.
func (a *Agent) unfinished() (supplies []*supply) {
	runs, _ := os.ReadDir(a.runsDir())
	for _, run := range runs {
		if sup, err := a.loadSupply(run.Name()); err == nil && sup.Unfinished && !sup.Withdrawn {
			supplies = append(supplies, sup)
		}
	}
	return supplies
}

// copyPath is where the run keeps what was at one of its files.
func (a *Agent) copyPath(sup *supply, i int) string {
	return filepath.Join(a.runsDir(), sup.Run, supplyDir, fmt.Sprintf("%d-%s", i+1, filepath.Base(sup.Files[i].Path)))
}

// keep copies a file aside, and reports whether there was one.
func keep(file, aside string) (bool, error) {
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err := errors.Join(err, durable.MkdirAll(filepath.Dir(aside), 0o700)); err != nil {
		return false, err
	}
	return true, durable.WriteFile(aside, content, durable.Own(0o600))
}

// keepOriginal records a file before its first change.
func (a *Agent) keepOriginal(sup *supply, path string) error {
	if slices.ContainsFunc(sup.Files, func(f suppliedFile) bool { return f.Path == path }) {
		return nil
	}
	i := len(sup.Files)
	sup.Files = append(sup.Files, suppliedFile{Path: path})
	existed, err := keep(a.locate(path), a.copyPath(sup, i))
	if existed && err == nil {
		sup.Files[i].Replaced = new(durable.Attributes)
		*sup.Files[i].Replaced, err = durable.AttributesOf(a.locate(path))
	}
	if err != nil {
		return err
	}
	return a.saveSupply(sup)
}

// withdraw takes away what the run provided, keeping a copy, and leaves etcd as the run found it.
func (a *Agent) withdraw(ctx context.Context, run string) error {
	sup, err := a.loadSupply(run)
	if errors.Is(err, fs.ErrNotExist) || err == nil && sup.Withdrawn {
		return nil
	}
	if err != nil {
		return err
	}
	program := sup.Etcd.Program
	if sup.Enabled {
		service.Systemd{}.Disable(ctx, program.Service.Unit)
	}
	for i := range slices.Backward(sup.Files) {
		if err := a.withdrawFile(sup, i); err != nil {
			return err
		}
	}
	platform, programs := a.platform(manifests.Host{Kubelet: sup.Kubelet}, program), []service.Program{program}
	switch {
	case sup.Etcd.WasFenced || !platform.Fenced(program) && !sup.Etcd.WasActive:
	case sup.Etcd.WasActive:
		err = platform.Start(ctx, programs)
	default:
		err = platform.Lift(ctx, programs)
	}
	if err != nil {
		return err
	}
	for _, dir := range slices.Backward(sup.Dirs) {
		_ = os.Remove(dir) // only goes when empty
	}
	sup.Withdrawn = true
	return a.saveSupply(sup)
}

func (a *Agent) withdrawFile(sup *supply, i int) error {
	file, original := sup.Files[i], a.copyPath(sup, i)
	place := a.locate(file.Path)
	// After a first attempt, the file in place may be the original again.
	if !durable.Exists(original + ".undone") {
		if _, err := keep(place, original+".undone"); err != nil {
			return err
		}
	}
	if file.Replaced == nil {
		return durable.Remove(place)
	}
	content, err := os.ReadFile(original)
	if err != nil {
		return fmt.Errorf("%s cannot be put back: %w", file.Path, err)
	}
	return durable.WriteFile(place, content, *file.Replaced)
}

// suppliedPaths lists what "runs clean" may delete of a supply and of a prepared join.
func (a *Agent) suppliedPaths(run string) (paths []string) {
	dir, err := a.runDir(run)
	for _, name := range []string{supplyDir, joinFile} {
		if path := filepath.Join(dir, name); err == nil && durable.Exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}
