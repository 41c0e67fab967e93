package plan

import (
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

func (p *Plan) unhindered(m *facts.Member) bool {
	return m.Needs != nil && len(m.Needs.Obstacles) == 0 && !p.declaredDead(m) && (m.Etcd() != nil || !m.Alive())
}

// providable reports whether a host lacks something to run a member, and the run can give it that.
func (p *Plan) providable(m *facts.Member) bool { return p.unhindered(m) && !m.Needs.KubeadmJoin }

func (p *Plan) joinsByKubeadm(m *facts.Member) bool { return p.unhindered(m) && m.Needs.KubeadmJoin }

// workable reports whether a host can be made to run a member.
func (p *Plan) workable(m *facts.Member) bool { return m.Etcd() != nil || p.providable(m) }

// mayProvideSurvivor leaves out a survivor whose certificates are bad, as those may be the whole cause of the outage.
func (p *Plan) mayProvideSurvivor(m *facts.Member) bool {
	return m.Etcd() == nil || p.Cluster.Backup != nil
}

func (p *Plan) provided(m *facts.Member) bool {
	return p.takesPart(m, p.Run, func(h journal.Host) bool { return h.Provided })
}

// provideText says where a host's new files come from.
func provideText(m *facts.Member) string {
	configuration, certificates := "configure "+m.Name+" after "+m.Needs.Model, "have "+m.Needs.Signer+" sign new certificates for "
	switch {
	case m.Needs.Model == "" && m.Needs.Signer == "":
		return "give " + m.Name + " the files that it lacks"
	case m.Needs.Model == "":
		return certificates + m.Name
	case m.Needs.Signer == "":
		return configuration
	}
	return configuration + ", and " + certificates + "it"
}

// provide comes before the fence, which needs a configuration. What it writes is fenced from the start.
func (s *steps) provide() {
	for _, host := range s.run.Hosts {
		if host.Provided {
			s.list = append(s.list, journal.Step{Action: journal.Provide, Member: host.Name, Text: provideText(s.cluster.Of(host)), Status: journal.Pending})
		}
	}
}

func (s *steps) joinCommands() {
	for _, host := range s.run.Hosts {
		if host.LeftOut == journal.ByKubeadm {
			s.forMember(journal.JoinCommand, host.Name, "prepare \"kubeadm join\" on %s")
		}
	}
}

// checkProvided is the preflight of the hosts that have no configuration to be checked by.
func (p *Plan) checkProvided(source *facts.Member) {
	for _, m := range facts.Where(p.Cluster.Members, p.provided) {
		p.Run.Warn(m.Needs.Warnings...)
		if len(p.Run.Names(func(h journal.Host) bool { return h.Name == m.Name })) > 1 && !p.Run.Remedy.OfMember() {
			p.refuse("The new host %s would be called %s, as a member is already. Recover without it, then add it with \"requorum member add\".", m.Destination.Address, m.Name)
		}
		if m.Etcd() != nil {
			continue
		}
		p.checkVersion(source, m.Name, m.Needs.Version)
		if need := p.databaseRoom(source, m)*11/10 + logRoom; m.Needs.DataSpace.Free < need {
			p.refuseForSpace(m, m.Needs.DataSpace, need)
		}
	}
}

// checkStillProvidable notices a resume that lacks what the run began with, such as --ca-key.
func (p *Plan) checkStillProvidable(m *facts.Member) {
	if m.Needs == nil {
		return
	}
	for _, obstacle := range m.Needs.Obstacles {
		p.refuse("%s: %s", m.Name, obstacle)
	}
}
