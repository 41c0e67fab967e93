package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
)

// Verdict is the cluster's condition in a word.
type Verdict string

// The verdicts.
const (
	Healthy    Verdict = "healthy"
	Degraded   Verdict = "degraded"
	QuorumLost Verdict = "quorum-lost"
	Split      Verdict = "split"
	Unknown    Verdict = "unknown"
)

func (d *Diagnosis) judge() (Verdict, string) {
	if reason := d.split(); reason != "" {
		return Split, reason
	}
	if reason := d.doubt(); reason != "" {
		return Unknown, reason
	}
	if d.Main == nil {
		return QuorumLost, "No reachable disk has usable data."
	}
	healthy, all := len(d.votersIn(StateHealthy)), len(voters(d.Main.Roster()))
	if healthy < d.Main.Quorum() {
		return QuorumLost, fmt.Sprintf("A quorum is %d of the %d voters. With sound data: %d. Of those, running: %d.", d.Main.Quorum(), all,
			len(d.votersIn(soundStates...)), len(d.votersIn(StateHealthy, StateNoQuorum)))
	}
	if reasons := d.shortcomings(); len(reasons) > 0 {
		return Degraded, fmt.Sprintf("The cluster serves with %d of %d voters, but %s.", healthy, all, strings.Join(reasons, ", and "))
	}
	summary := fmt.Sprintf("%d of %d voters serve one history.", healthy, all)
	if all > 1 && slices.ContainsFunc(d.votersIn(StateHealthy), func(m *facts.Member) bool { return m.Server.Hash == "" }) {
		summary += " Their hashes could not be compared; if etcd's auth is on, give --user."
	}
	return Healthy, summary
}

func (d *Diagnosis) split() string {
	if contenders := d.contenders(); len(contenders) > 1 {
		var sides []string
		var evidence string
		for _, h := range contenders {
			sides = append(sides, fmt.Sprintf("%s at revision %d", list(h.Members), h.Best().Disk().Revision))
			evidence = cmp.Or(evidence, h.Evidence)
		}
		return fmt.Sprintf("%d histories hold data: %s. The evidence: %s.", len(contenders), strings.Join(sides, "; "), strings.TrimSuffix(evidence, "."))
	}
	if strangers := facts.Where(d.inState(StateOtherHistory), func(m *facts.Member) bool { return !readable(m) }); len(strangers) > 0 && d.Main != nil {
		return fmt.Sprintf("Another cluster is serving on %s.", list(strangers))
	}
	if diverged := d.inState(StateDiverged); len(diverged) > 0 {
		return fmt.Sprintf("The members serve different data at the same revision: no majority shares the hash of %s.", list(diverged))
	}
	return ""
}

// doubt says why the facts allow no verdict.
func (d *Diagnosis) doubt() string {
	unseen := facts.Where(d.Members, func(m *facts.Member) bool { return m.Access != facts.Reached && !m.Server.Quorate })
	switch {
	case len(d.Cluster.Reached()) == 0:
		return "No host could be read."
	case d.Main == nil && len(d.Members) > len(facts.Where(d.Members, func(m *facts.Member) bool { return m.Access == facts.Reached })):
		return "The hosts that could be read have no usable data, and the others may have."
	case d.Main == nil:
		return ""
	case d.Main.newlyFounded:
		return fmt.Sprintf("%s is a cluster of one with no kubeadm-config, so it was probably wiped and has founded a new, empty cluster. The real data may be on the other control-plane hosts: name them with --host.", d.Main.Best().Name)
	case !d.Main.HasData() && len(unseen)+len(d.inState(StateDamaged)) > 0:
		return fmt.Sprintf("The cluster on %s is empty, so it may have been founded anew, and the real data may be on %s.", list(d.Main.Members), list(append(unseen, d.inState(StateDamaged)...)))
	}
	mute := facts.Where(d.votersIn(StateNoQuorum), func(m *facts.Member) bool { return m.Server.Error != "" })
	if healthy := len(d.votersIn(StateHealthy)); healthy < d.Main.Quorum() && healthy+len(mute) >= d.Main.Quorum() {
		return fmt.Sprintf("etcd runs on %s but could not be asked: %s. Mend that or, to rebuild all the same, give --survivor %s.", list(mute), mute[0].Server.Error, d.Main.Best().Name)
	}
	hidden := facts.Where(d.votersIn(StateUnreachable, StateRefused, StateUnconfigured), (*facts.Member).Alive)
	served := d.Main.serving() || slices.ContainsFunc(hidden, func(m *facts.Member) bool { return m.Server.Quorate })
	if healthy := len(d.votersIn(StateHealthy)); served && healthy < d.Main.Quorum() && healthy+len(hidden) >= d.Main.Quorum() {
		return fmt.Sprintf("A quorum serves, but it rests on %s, which could not be checked.", list(hidden))
	}
	return ""
}

// shortcomings says what keeps a serving cluster from being healthy.
func (d *Diagnosis) shortcomings() (reasons []string) {
	for _, m := range d.Broken() {
		reasons = append(reasons, fmt.Sprintf("%s is %s", m.Name, d.phrase(m)))
	}
	for _, alarm := range d.alarms() {
		reasons = append(reasons, "its "+alarm+" alarm is raised")
	}
	if run := d.Cluster.Runs.Unfinished(); run != nil {
		reasons = append(reasons, "run "+run.ID+" is unfinished")
	}
	if _, name := d.interruptedJoin(); name != "" {
		reasons = append(reasons, "the join of "+name+" is unfinished")
	}
	return reasons
}

// Broken lists the hosts that should serve and do not.
func (d *Diagnosis) Broken() []*facts.Member {
	return facts.Where(d.Members, func(m *facts.Member) bool {
		return d.belongs(m) && d.State(m) != StateHealthy && d.State(m) != StateLearner
	})
}

func (d *Diagnosis) alarms() (alarms []string) {
	for _, m := range d.inState(StateHealthy) {
		alarms = append(alarms, m.Server.Alarms...)
	}
	return slices.Compact(slices.Sorted(slices.Values(alarms)))
}

func (d *Diagnosis) phrase(m *facts.Member) string {
	switch state := d.State(m); state {
	case StateNoQuorum:
		return "running without quorum"
	case StateOtherHistory:
		return "on another history"
	case StateOldHistory:
		return "on a history that was replaced"
	case StateNotMember:
		return "no longer a member"
	case StateRefused:
		return "refusing the login"
	default:
		return string(state)
	}
}

func list(members []*facts.Member) string {
	return strings.Join(slices.Sorted(slices.Values(facts.Names(members))), ", ")
}
