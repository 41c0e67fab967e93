package steps

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/remote"
)

// Move rewrites the files that have an old address. Renew has issued the certificates for the new ones.
var Move = engine.Register(engine.Step{
	Action: "move",
	Text:   "put the new addresses in the files of %s",
	Do: func(ctx context.Context, e *engine.Env, step journal.Step) error {
		return e.OnHosts(ctx, step.Hosts, func(ctx context.Context, host *remote.Host, h journal.Host) error {
			return host.ApplyMoves(ctx, e.Run.ID, e.Run.Move.Addresses, h.Touched())
		})
	},
})

// AddMove comes after the fence, as a kubelet starts a pod as soon as its manifest changes.
func AddMove(p *engine.Plan) {
	moves := p.Cluster.Moves
	if len(moves) == 0 {
		return
	}
	p.Run.Move = &journal.Move{Addresses: moves, Files: map[string][]string{}}
	for _, host := range p.Run.Hosts {
		m := p.Cluster.Of(host)
		for i := 0; m != nil && !host.Absent && host.Role != journal.Retired && i < len(m.MovedFiles); i++ {
			if file := m.MovedFiles[i]; host.Touched() || !file.StartsProgram {
				p.Run.Move.Files[host.Name] = append(p.Run.Move.Files[host.Name], file.Path)
			}
		}
	}
	var pairs []string
	for _, old := range slices.Sorted(maps.Keys(moves)) {
		pairs = append(pairs, moves[old]+" for "+old)
	}
	if step := p.AddOn(Move, p.Run.Moves); step != nil {
		step.Text += ": " + strings.Join(pairs, ", ")
	}
	outside := "etcd's clients, DNS, /etc/hosts and any load balancer"
	if p.Run.IsKubernetes() {
		outside = "a load balancer or kube-vip, DNS and /etc/hosts, the workers' kubelet.conf, copies of admin.conf, " +
			"and a network plugin that names the API server"
	}
	p.Warn("If an old address is gone only for now, as with an interface that is down, bring it back instead.")
	p.Warn("These may still have the old addresses, and are left to you: %s.", outside)
}
