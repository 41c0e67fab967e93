package plan

import "github.com/requorum/requorum/recovery/internal/journal"

// noteOpenShift marks a new run on OpenShift, which inherits an override that an earlier run has left set.
func (p *Plan) noteOpenShift(run *journal.Run) {
	if !p.Cluster.IsOpenShift() {
		return
	}
	run.OpenShift = &journal.OpenShift{}
	restored := func(r *journal.Run) bool { return r.OpenShift != nil && r.OpenShift.Restored }
	if last := p.Cluster.Runs.Current(); last != nil && last.OpenShift != nil && !restored(last) && !p.changedSince(last, restored) {
		run.OpenShift.Noted, run.OpenShift.Earlier = last.OpenShift.Noted, last.OpenShift.Earlier
	}
	if run.Remedy != journal.Rebuild {
		return
	}
	run.Warn("On OpenShift these are left to you: replace the Machines and Nodes of lost masters, approve their CSRs, and repair volumes that have drifted from what Kubernetes records.")
	if run.SingleNode {
		run.Warn("--single-node does not bind OpenShift's operator, which may start the other masters' etcd and add them.")
	}
}

// beforeOperator comes in a rebuild, once the survivor's control plane has been started.
func (s *steps) beforeOperator() {
	if s.run.OpenShift != nil {
		s.add(journal.Override, "set OpenShift's non-HA override")
	}
}

// afterOperator comes after the joins of a rebuild, and of a later run that takes over its override.
func (s *steps) afterOperator() {
	if s.run.OpenShift == nil || s.run.Remedy != journal.Rebuild && !s.run.OpenShift.Noted {
		return
	}
	if !s.run.Remedy.OfMember() {
		s.add(journal.Redeploy, "if no member is missing, force a redeployment of etcd and wait for it")
	}
	s.add(journal.OverrideBack, "if no member is missing, put the non-HA override back as it was")
}
