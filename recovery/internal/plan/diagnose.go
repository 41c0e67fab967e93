// Package plan turns facts into a verdict and a list of steps. It does no I/O.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/snapshot"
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

// Diagnosis is what the facts mean.
type Diagnosis struct {
	Cluster *facts.Cluster
	// Members leaves out unreachable hosts that only stale records mention.
	Members   []*facts.Member
	Histories []*History
	// Main is the history that members are judged against. It is nil when no disk is readable.
	Main    *History
	Verdict Verdict
	// Summary is the reason for the verdict, in a sentence or two.
	Summary string

	// awaited are hosts that an earlier run meant to be members, and that are not.
	awaited []*facts.Member
}

// Diagnose judges the cluster. If survivor names a member with a readable disk, its history is the main one.
func Diagnose(c *facts.Cluster, survivor string) *Diagnosis {
	d := &Diagnosis{Cluster: c, Histories: histories(c)}
	if d.Main = d.HistoryOf(c.Named(survivor)); d.Main == nil && len(d.Histories) > 0 {
		d.Main = d.Histories[0]
	}
	d.awaited = d.findAwaited()
	d.Members = facts.Where(c.Members, d.matters)
	d.Verdict, d.Summary = d.judge()
	return d
}

// HistoryOf returns the history of a member's disk, or nil.
func (d *Diagnosis) HistoryOf(m *facts.Member) *History {
	if i := slices.IndexFunc(d.Histories, func(h *History) bool { return h.holds(m) }); i >= 0 {
		return d.Histories[i]
	}
	return nil
}

// contenders are the histories whose data nothing has superseded.
func (d *Diagnosis) contenders() []*History {
	return slices.DeleteFunc(slices.Clone(d.Histories), func(h *History) bool { return !h.HasData() || h.ReplacedBy != nil })
}

func (d *Diagnosis) findAwaited() []*facts.Member {
	run := d.Cluster.Runs.Current()
	if run == nil {
		return nil
	}
	hosts := run.Hosts
	if run.State == journal.Finished && d.Main != nil && d.Main.Best().Disk().ClusterID == run.ClusterID {
		hosts = run.Awaited(len(d.Main.Roster()))
	}
	return facts.Where(d.Cluster.Members, func(m *facts.Member) bool {
		_, listed := d.entry(m)
		return !listed && slices.ContainsFunc(hosts, func(host journal.Host) bool {
			// A cluster that was asked to stop at one member grows only by hosts that are named.
			wanted := !run.SingleNode || !host.Missing() || m.Named
			return d.Cluster.Of(host) == m && host.Role != journal.Retired && wanted
		})
	})
}

// belongs reports whether a host is, or should be, a member of the cluster that is being recovered.
func (d *Diagnosis) belongs(m *facts.Member) bool {
	_, listed := d.entry(m)
	return listed || slices.Contains(d.awaited, m) || d.listedByContender(m, (*History).Roster)
}

func (d *Diagnosis) listedByContender(m *facts.Member, roster func(*History) []snapshot.Member) bool {
	return slices.ContainsFunc(d.contenders(), func(h *History) bool { return slices.ContainsFunc(roster(h), m.Is) })
}

func (d *Diagnosis) matters(m *facts.Member) bool {
	return m.Named || m.Access == facts.Reached || m.Server.Quorate || d.belongs(m) || len(d.contenders()) == 0
}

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
			len(d.votersIn(StateHealthy, StateNoQuorum, StateStopped, StateFenced)), len(d.votersIn(StateHealthy, StateNoQuorum)))
	}
	if reasons := d.shortcomings(); len(reasons) > 0 {
		return Degraded, fmt.Sprintf("The cluster serves with %d of %d voters, but %s.", healthy, all, strings.Join(reasons, ", and "))
	}
	return Healthy, fmt.Sprintf("%d of %d voters serve one history.", healthy, all)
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
	case d.Cluster.Find(func(m *facts.Member) bool { return m.Access == facts.Reached }) == nil:
		return "No host could be read."
	case d.Main == nil && len(d.Members) > len(facts.Where(d.Members, func(m *facts.Member) bool { return m.Access == facts.Reached })):
		return "The hosts that could be read have no usable data, and the others may have."
	case d.Main == nil:
		return ""
	case newlyFounded(d.Main):
		return fmt.Sprintf("%s is a cluster of one with no kubeadm-config, so it was probably wiped and has founded a new, empty cluster. The real data may be on the other control-plane hosts: name them with --host.", d.Main.Best().Name)
	case !d.Main.HasData() && len(unseen)+len(d.inState(StateDamaged)) > 0:
		return fmt.Sprintf("The cluster on %s is empty, so it may have been founded anew, and the real data may be on %s.", list(d.Main.Members), list(append(unseen, d.inState(StateDamaged)...)))
	}
	mute := facts.Where(d.votersIn(StateNoQuorum), func(m *facts.Member) bool { return m.Server.Error != "" })
	if healthy := len(d.votersIn(StateHealthy)); healthy < d.Main.Quorum() && healthy+len(mute) >= d.Main.Quorum() {
		return fmt.Sprintf("etcd runs on %s but could not be asked: %s.", list(mute), mute[0].Server.Error)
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

func list(members []*facts.Member) string { return strings.Join(facts.Names(members), ", ") }
