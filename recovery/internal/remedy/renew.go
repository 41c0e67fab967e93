package remedy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/steps"
)

// renew stops no etcd. It is for a majority that runs, and needs nothing else or cannot be asked until its certificates
// are valid. Every other remedy renews what it must as its first step.
var renew = remedy{applies: (*Plan).onlyRenews, plan: (*Plan).planRenewal}

func (p *Plan) onlyRenews() bool {
	rebuildAskedFor := p.chosen() != nil || p.request.SingleNode
	if len(p.Renewing()) == 0 || p.Main == nil || p.Disputed() || rebuildAskedFor || len(p.Cluster.Moves) > 0 {
		return false
	}
	hidden := !p.quorate() && len(p.VotersIn(cluster.RunningStates...)) >= p.Main.Quorum() && !p.Main.NewlyFounded
	answersAmiss := len(p.Broken()) == len(p.VotersIn(cluster.StateUnasked, cluster.StateNoQuorum)) && len(p.Alarms()) == 0
	return hidden && p.Main.SucceededBy == nil || p.quorate() && answersAmiss && len(p.Moved()) == 0 && !p.needsRestore()
}

func (p *Plan) planRenewal() {
	p.newRun(journal.Renew).KeepsQuorum = true
	for _, m := range cluster.Where(p.Members, p.Belongs) {
		host := p.host(m, journal.Untouched)
		switch state := p.State(m); {
		case !m.Configured():
			host.LeftOut = "its certificates could not be read: " + m.Absence()
		case !slices.Contains(cluster.RunningStates, state) || !p.IsVoter(m):
			host.LeftOut = fmt.Sprintf("it is not a voter that runs; its state is %s", state)
		}
		if host.Missing() {
			host.Role, host.Absent = journal.Unseen, true
		}
		p.Run.Hosts = append(p.Run.Hosts, host)
	}
	p.Distro.Begin(&p.Plan)
	steps.AddRenewal(&p.Plan)
	steps.AddReaderRestarts(&p.Plan)
	members := p.hostsWhere(journal.Host.Member)
	for _, m := range cluster.Where(members, (*cluster.Member).ForcesNewCluster) {
		p.AddFor(steps.Configure, m.Name)
	}
	steps.AddVerify(&p.Plan)
	p.checkRestartsInPlace()
	p.checkJournalRoom()
	p.checkCredentials()
	if p.checkAddresses(members) {
		p.checkCertificates(members)
	}
}

// checkRestartsInPlace is checkHost for the hosts on which the run restarts something with no fence.
func (p *Plan) checkRestartsInPlace() {
	restarts := func(h journal.Host) bool {
		planned := p.Run.Awaits(steps.RestartReaders.Action, h.Name) || p.Run.Awaits(steps.RaiseQuota.Action, h.Name)
		return !h.Touched() && (planned || p.Run.Moves(h))
	}
	for _, m := range p.hostsWhere(restarts) {
		for _, obstacle := range m.Host.Unstartable {
			if !p.curedByRenewal(m, obstacle) {
				p.Refuse("%s: %s", m.Name, cluster.Sentence(obstacle))
			}
		}
	}
}

// explainUnrenewable goes with whatever remedy was chosen. A certificate that nothing has complained of is a warning.
func (p *Plan) explainUnrenewable() {
	for _, m := range p.Members {
		files := map[string][]string{}
		for _, r := range m.Renewals {
			if r.Renewed == nil && (p.Run == nil || !p.provisioned(m)) {
				files[r.Refusal] = append(files[r.Refusal], r.Path)
			}
		}
		for _, why := range slices.Sorted(maps.Keys(files)) {
			text := fmt.Sprintf("%s: %s cannot be renewed: %s.", m.Name, strings.Join(files[why], ", "), why)
			if len(p.Problems) > 0 || p.Run == nil && p.request.RenewWithin > 0 {
				p.Refuse("%s", text)
			} else {
				p.Warn("%s", text)
			}
		}
	}
}

// curedByRenewal reports whether an obstacle is only a kubelet's expired certificate, which the run renews.
func (p *Plan) curedByRenewal(m *cluster.Member, obstacle string) bool {
	return p.Run.Renewal != nil && slices.ContainsFunc(m.Renewable(), func(r cluster.Renewal) bool {
		return r.Obstacle != "" && strings.HasSuffix(obstacle, r.Obstacle)
	})
}
