package plan

import (
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// noteOpenShift marks a new run on OpenShift, which inherits an override that an earlier run has left set.
func (p *Plan) noteOpenShift(run *journal.Run) {
	if p.Cluster.Find(func(m *facts.Member) bool { return m.Etcd() != nil && m.Etcd().OpenShift }) == nil {
		return
	}
	run.OpenShift = &journal.OpenShift{}
	if last := p.Cluster.Runs.Current(); last != nil && last.OpenShift != nil && !last.OpenShift.Restored {
		run.OpenShift.Noted, run.OpenShift.Earlier = last.OpenShift.Noted, last.OpenShift.Earlier
	}
}

// beforeOperator comes in a rebuild, once the survivor's control plane has been started.
func (s *steps) beforeOperator() {
	if s.run.OpenShift != nil {
		s.add(journal.Override, "set OpenShift's non-HA override")
	}
}

// afterOperator comes after the joins of every kind of run.
func (s *steps) afterOperator() {
	if s.run.OpenShift == nil {
		return
	}
	if s.run.Remedy == journal.Rebuild {
		s.add(journal.Redeploy, "force a redeployment of etcd")
	}
	if s.run.Remedy == journal.Rebuild || s.run.OpenShift.Noted {
		s.add(journal.OverrideBack, "put the non-HA override back as it was")
	}
}
