package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/changes"
	"github.com/requorum/requorum/remote/internal/runtime"
)

// The operations that renew a host's certificates. No private key leaves the host, or changes.
var (
	SignAgain      = query("sign-again", (*Agent).signAgain)
	InstallLeaves  = change("install-leaves", (*Agent).installLeaves)
	RestartReaders = change("restart-readers", (*Agent).restartReaders)
	PutBackLeaves  = change("put-back-leaves", (*Agent).putBackLeaves)
)

func (a *Agent) leaves(selector Selector, config manifests.Host) (manifests.Leaves, error) {
	search, err := a.search(selector)
	if err != nil {
		return manifests.Leaves{}, err
	}
	return manifests.ReadLeaves(search, config, time.Now())
}

// SignAgainRequest has certificates in DER, of any host.
type SignAgainRequest struct {
	Selector     Selector
	Certificates [][]byte
	Moves        manifests.Moves
}

// Signature is a renewed certificate in DER. It is zero if the host does not hold the CA's key.
type Signature struct {
	DER []byte
	// Refusal says why a CA whose key the host holds cannot renew the certificate.
	Refusal string
}

func (a *Agent) signAgain(_ context.Context, req SignAgainRequest) ([]Signature, error) {
	config, _ := a.configuration(req.Selector) // a host that has lost it may still hold a key
	found, _ := a.leaves(req.Selector, config)
	var files []manifests.File
	seen := map[string]bool{}
	for _, ca := range found.CAs {
		if dir := filepath.Dir(ca.Path); !seen[dir] {
			seen[dir], files = true, append(files, pemFiles(dir, false)...)
		}
	}
	signatures := make([]Signature, len(req.Certificates))
	for _, authority := range manifests.FindAuthorities(files) {
		for i, old := range req.Certificates {
			switch renewed, err := authority.Renew(old, req.Moves, time.Now()); {
			case err == nil:
				signatures[i] = Signature{DER: renewed}
			case !errors.Is(err, manifests.ErrNotIssuer) && signatures[i].DER == nil:
				signatures[i].Refusal = err.Error()
			}
		}
	}
	return signatures, nil
}

// RenewedLeaf is a leaf as a survey found it, and its successor in DER.
type RenewedLeaf struct {
	Leaf manifests.Leaf
	DER  []byte
}

// RenewRequest names a run's renewal on this host.
type RenewRequest struct {
	Run      string
	Selector Selector
	// Leaves are for InstallLeaves.
	Leaves []RenewedLeaf
}

func (a *Agent) installLeaves(_ context.Context, req RenewRequest) error {
	renewal, err := a.store.LoadRenewal(req.Run)
	if err != nil {
		return err
	}
	var files []manifests.File
	for _, renewed := range req.Leaves {
		file, err := manifests.ReplaceLeaf(manifests.Search{}, renewed.Leaf, renewed.DER)
		if err != nil {
			return err
		}
		if dir := filepath.Dir(changes.Locate(file.Path)); spaceAt(dir).Free == 0 {
			return fmt.Errorf("the file system of %s is full or read-only; make it writable", dir)
		}
		files = append(files, file)
	}
	return renewal.Write(files)
}

// restartReaders restarts the programs that hold a certificate which the run has renewed. One that is stopped stays so.
func (a *Agent) restartReaders(ctx context.Context, req RenewRequest) error {
	ctx = context.WithoutCancel(ctx)
	config, err := a.configuration(req.Selector)
	if err != nil {
		return err
	}
	found, err := a.leaves(req.Selector, config)
	if err != nil {
		return err
	}
	renewal, err := a.store.LoadRenewal(req.Run)
	if err != nil {
		return err
	}
	stale := func(role manifests.Role) bool {
		return slices.ContainsFunc(found.Leaves, func(leaf manifests.Leaf) bool {
			return renewal.Wrote(leaf.Path) && slices.Contains(leaf.Readers, role)
		})
	}
	host := a.host(config)
	if stale(manifests.Kubelet) {
		if err := host.RestartKubelet(ctx); err != nil {
			return err
		}
	}
	programs := slices.DeleteFunc(host.Programs(), func(p runtime.Program) bool { return !stale(manifests.Role(p.Name)) })
	return host.Restart(ctx, programs)
}

func (a *Agent) putBackLeaves(_ context.Context, run string) error {
	renewal, err := a.store.LoadRenewal(run)
	if err != nil {
		return err
	}
	return renewal.PutBack()
}
