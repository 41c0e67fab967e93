package apply

import (
	"context"
	"strings"
	"time"

	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

const (
	// The leader's own transfer is the faster one, so past this size it wins in spite of the wait.
	seedSizeLimit = 256 << 20
	// seedPatience is what a slow link may cost before the leader is left to do it.
	seedPatience = 10 * time.Second
)

// seed gives a joiner its data before it starts, which saves it seven idle seconds. A new member serves only
// once it has applied its own announcement. When that arrives inside the leader's snapshot, as it nearly
// always does, the member misses it and waits out a timeout. A seeded one is sent no snapshot.
//
// A failure leaves the joiner empty, and so costs only time.
func (a *applier) seed(ctx context.Context, joiner journal.Host, members []snapshot.Member, own snapshot.Member) {
	source, listed := a.entry(members, a.anchor())
	anchor, err := a.etcd(a.anchor())
	// OpenShift's pod decides by its data directory whether it is a new member.
	if err != nil || !listed || len(source.ClientURLs) == 0 || a.run.OpenShift != nil || a.host(joiner.Name) == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, seedPatience)
	defer cancel()
	status, err := anchor.Status(ctx)
	if err != nil || status.DbSize > seedSizeLimit || strings.HasPrefix(status.Version, "3.4.") || strings.HasPrefix(status.Version, "3.5.") {
		return
	}
	request := remote.SeedRequest{Run: a.run.ID, From: anchor.Endpoint, ClusterID: a.run.ClusterID, LearnerID: own.ID}
	request.From.URL = survey.OutwardURL(source.ClientURLs)
	if request.Token, err = anchor.Token(ctx); err == nil {
		_ = a.host(joiner.Name).Seed(ctx, request)
	}
}
