package agent

import (
	"context"
	"slices"

	"github.com/requorum/requorum/manifests"
)

// The operations that put hosts' new addresses in this host's files. PutBackLeaves takes them back too.
var (
	PreviewMoves = query("preview-moves", (*Agent).previewMoves)
	ApplyMoves   = change("apply-moves", (*Agent).applyMoves)
)

// MoveRequest says which addresses have changed.
type MoveRequest struct {
	Run      string
	Selector Selector
	Moves    manifests.Moves
	// Fenced says that etcd and the control plane are stopped, so that the files which start them may change too.
	Fenced bool
}

// MovedPath is a file that has an old address. Its content may be secret, and stays on the host.
type MovedPath struct {
	Path          string
	StartsProgram bool
}

func (a *Agent) movedFiles(req MoveRequest) (config manifests.Host, _ []manifests.MovedFile, _ error) {
	search, err := a.search(req.Selector)
	if err != nil {
		return config, nil, err
	}
	if config, err = a.discover(search); err != nil {
		return config, nil, err
	}
	leaves, err := a.leaves(req.Selector, config)
	if err != nil {
		return config, nil, err
	}
	files, err := manifests.ApplyMoves(search, config, leaves, req.Moves)
	return config, files, err
}

func (a *Agent) previewMoves(_ context.Context, req MoveRequest) (paths []MovedPath, _ error) {
	_, files, err := a.movedFiles(req)
	for _, file := range files {
		paths = append(paths, MovedPath{file.Path, file.StartsProgram})
	}
	return paths, err
}

// applyMoves restarts the kubelet even where it writes nothing, as an earlier attempt may have died in between.
func (a *Agent) applyMoves(ctx context.Context, req MoveRequest) error {
	config, moved, err := a.movedFiles(req)
	if err != nil {
		return err
	}
	renewal, err := a.store.LoadRenewal(req.Run)
	if err != nil {
		return err
	}
	var files []manifests.File
	for _, file := range slices.DeleteFunc(moved, func(f manifests.MovedFile) bool {
		return f.StartsProgram && !req.Fenced
	}) {
		files = append(files, file.File)
	}
	if err := renewal.Write(files); err != nil {
		return err
	}
	return a.host(config).RestartKubelet(context.WithoutCancel(ctx))
}
