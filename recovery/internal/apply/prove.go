package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/event"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/remote"
)

// beginProof starts to read the keys that the survivor serves at the restored revision. That goes on beside the steps before prove.
func (a *applier) beginProof(ctx context.Context) error {
	survivor, request := a.run.Survivor(), remote.DigestRequest{Revision: a.run.Restored.Revision}
	err := a.awaitEtcd(ctx, survivor, survivor+" to serve", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		if _, err = etcd.Read(ctx); err == nil {
			request.Endpoint = etcd.Endpoint
			request.Token, err = etcd.Token(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	ctx, progress, stop := a.watchdog(ctx, event.Keys, string(journal.Prove))
	host := a.host(survivor)
	a.proof = sync.OnceValues(func() (remote.DigestResult, error) {
		defer stop()
		return host.ServedDigest(ctx, request, progress)
	})
	go a.proof() //nolint:errcheck // prove takes the result
	return nil
}

// prove comes before the control plane starts, because an API server compacts the restored revision away.
func (a *applier) prove(ctx context.Context, _ journal.Step) error {
	if a.proof == nil {
		if err := a.beginProof(ctx); err != nil {
			return err
		}
	}
	want := a.run.Restored
	served, err := a.proof()
	if err != nil {
		return err
	}
	check := journal.Check{Name: "data", Result: journal.Passed, Detail: fmt.Sprintf("the %d keys served at revision %d match the source", served.Keys, want.Revision)}
	failedBefore := slices.IndexFunc(a.run.Checks, func(c journal.Check) bool { return c.Name == check.Name && c.Result == journal.CheckFailed })
	switch {
	case served.Compacted && failedBefore >= 0:
		return errors.New(a.run.Checks[failedBefore].Detail)
	case served.Compacted:
		check.Result, check.Detail = journal.Skipped, fmt.Sprintf("a client compacted revision %d before it could be read", want.Revision)
	case served.Digest != want.Salvage.Digest || served.Keys != want.Salvage.Keys:
		check.Result = journal.CheckFailed
		check.Detail = fmt.Sprintf("the %d keys served at revision %d differ from the source's %d", served.Keys, want.Revision, want.Salvage.Keys)
		err = errors.New(check.Detail)
	}
	a.run.Record(check)
	return err
}
