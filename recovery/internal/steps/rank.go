package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// Rank reads the logs again once they are fenced, and so final.
var Rank = engine.Register(engine.Step{
	Action:  journal.Rank,
	Text:    "check the stopped logs against this plan",
	Do:      rank,
	Recheck: recheckLogs,
	Resume:  refence,
	Failed:  abort,
})

func rank(ctx context.Context, e *engine.Env, _ journal.Step) error {
	stopped, err := rereadFenced(ctx, e)
	if err != nil {
		return err
	}
	if hosts := unfenced(e.Run, stopped); len(hosts) > 0 {
		return fmt.Errorf("etcd on %s is not stopped and fenced, so its log is not final", strings.Join(hosts, ", "))
	}
	return e.Rerank(e.Run, stopped)
}

// rereadFenced reads the hosts again, and first fences those whose fence was lifted while no process held the run.
func rereadFenced(ctx context.Context, e *engine.Env) (*cluster.Facts, error) {
	c, err := e.Session.Reread(ctx)
	if err != nil {
		return nil, err
	}
	hosts := unfenced(e.Run, c)
	if len(hosts) == 0 {
		return c, nil
	}
	if err := fence(ctx, e, hosts); err != nil {
		return nil, err
	}
	return e.Session.Reread(ctx)
}

// refence holds a resumed rebuild to the logs that it has ranked.
func refence(ctx context.Context, e *engine.Env) error {
	ranked := e.Run.Did(journal.Rank, "") && !e.Run.Did(journal.SetAside, "")
	if !ranked || len(unfenced(e.Run, e.Session.Cluster)) == 0 {
		return nil
	}
	stopped, err := rereadFenced(ctx, e)
	if err != nil {
		return err
	}
	if written := writtenBehindTheFence(e.Run, stopped); len(written) > 0 {
		return fmt.Errorf("etcd has run on %s since the run fenced it; go back with \"requorum undo\", then recover again",
			strings.Join(written, ", "))
	}
	return nil
}

// recheckLogs notices a fence that was lifted by hand, and has let in writes that the restored data lacks.
func recheckLogs(p *engine.Plan) (reasons []string) {
	for _, name := range writtenBehindTheFence(p.Run, p.Cluster) {
		reasons = append(reasons, fmt.Sprintf("etcd has run on %s since run %s fenced it, "+
			"so that run would lose what was written meanwhile. Go back with \"requorum undo\", then recover again.", name,
			p.Run.ID))
	}
	return reasons
}

// unfenced names the hosts that the run has fenced, and on which etcd runs or could start.
func unfenced(run *journal.Run, c *cluster.Facts) []string {
	return slices.DeleteFunc(slices.Clone(run.Fenced()), func(name string) bool {
		m := c.Of(*run.Host(name))
		if m == nil || m.Etcd() == nil {
			return true
		}
		return m.Host.Fenced && !m.Host.Running
	})
}

// writtenBehindTheFence names the hosts whose logs have changed since the run ranked them.
func writtenBehindTheFence(run *journal.Run, c *cluster.Facts) []string {
	if !run.Did(journal.Rank, "") || run.Did(journal.SetAside, "") {
		return nil
	}
	return run.Names(func(h journal.Host) bool {
		m := c.Of(h)
		return m != nil && h.Touched() && m.Disk().HasData && m.RankedIn(run) != h.Ranked
	})
}
