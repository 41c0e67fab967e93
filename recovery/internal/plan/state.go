package plan

import (
	"slices"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/snapshot"
)

// State is one member's condition.
type State string

// The states of a member.
const (
	StateHealthy      State = "healthy"
	StateLearner      State = "learner"
	StateNoQuorum     State = "no-quorum"
	StateStopped      State = "stopped"
	StateFenced       State = "fenced"
	StateEmpty        State = "empty"
	StateDamaged      State = "damaged"
	StateDiverged     State = "diverged"
	StateOtherHistory State = "other-history"
	StateOldHistory   State = "old-history"
	StateNotMember    State = "not-a-member"
	StateUnconfigured State = "unconfigured"
	StateUnreachable  State = "unreachable"
	StateRefused      State = "login-refused"
)

// soundStates are those of a member whose data could serve as it is.
var soundStates = []State{StateHealthy, StateNoQuorum, StateStopped, StateFenced}

// State judges a member against the main history.
func (d *Diagnosis) State(m *facts.Member) State {
	entry, listed := d.entry(m)
	if m.Etcd() == nil {
		return d.stateFromOutside(m, entry)
	}
	history := d.HistoryOf(m)
	switch {
	case m.Disk().Unusable:
		return StateDamaged
	// A member without data counts only while it shares a quorum with one that has some.
	case history == nil, !m.Disk().HasData && d.Main.HasData() && (history != d.Main || !m.Server.Quorate || !history.serving()):
		return StateEmpty
	case history != d.Main && history.ReplacedBy != nil:
		return StateOldHistory
	case history != d.Main:
		return StateOtherHistory
	case !sound(m):
		return StateDamaged
	case !listed || entry.ID != m.Disk().MemberID:
		return StateNotMember
	case m.Server.Quorate:
		return d.servingState(m)
	case m.Server.Learner:
		return StateLearner
	case m.Host.Running:
		return StateNoQuorum
	case m.Host.Fenced:
		return StateFenced
	}
	return StateStopped
}

// stateFromOutside judges a member whose configuration we cannot see by what its server says.
func (d *Diagnosis) stateFromOutside(m *facts.Member, entry snapshot.Member) State {
	ours := d.Main != nil && m.Server.ClusterID == d.Main.Best().Disk().ClusterID && m.Server.MemberID == entry.ID
	switch {
	case m.Server.Quorate && m.Server.Answered && !ours:
		return StateOtherHistory
	// Without our own members' word that they share its quorum, it could be a twin founded by wiped hosts.
	case m.Server.Quorate && d.Main != nil && d.Main.serving():
		return d.servingState(m)
	case m.Server.Learner && ours:
		return StateLearner
	case m.Access == facts.Unreachable:
		return StateUnreachable
	case m.Access == facts.Refused:
		return StateRefused
	}
	return StateUnconfigured
}

func (d *Diagnosis) servingState(m *facts.Member) State {
	agreeing, hashed := 0, 0
	for _, other := range d.Cluster.Members {
		if other.Server.Hash != "" && other.Server.ClusterID == m.Server.ClusterID && (d.Main.holds(other) || !readable(other)) {
			hashed++
			if other.Server.Hash == m.Server.Hash {
				agreeing++
			}
		}
	}
	if m.Server.Hash != "" && agreeing < hashed && agreeing < d.Main.Quorum() {
		return StateDiverged
	}
	return StateHealthy
}

// entry finds a member in the main history's membership.
func (d *Diagnosis) entry(m *facts.Member) (snapshot.Member, bool) {
	if d.Main == nil {
		return snapshot.Member{}, false
	}
	roster := d.Main.Roster()
	if i := slices.IndexFunc(roster, m.Is); i >= 0 {
		return roster[i], true
	}
	return snapshot.Member{}, false
}

func (d *Diagnosis) isVoter(m *facts.Member) bool {
	entry, listed := d.entry(m)
	return listed && !entry.Learner
}

// inState lists the hosts that matter and are in any of these states.
func (d *Diagnosis) inState(states ...State) []*facts.Member {
	return facts.Where(d.Members, func(m *facts.Member) bool { return slices.Contains(states, d.State(m)) })
}

func (d *Diagnosis) votersIn(states ...State) []*facts.Member {
	return facts.Where(d.inState(states...), d.isVoter)
}
