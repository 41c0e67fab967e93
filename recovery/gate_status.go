package recovery

import (
	"context"
	"fmt"

	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/quorum"
	"github.com/requorum/requorum/snapshot"
)

// GateReport is the result of GateStatus.
type GateReport struct {
	// Holder is nil when the gate is free.
	Holder *GateHolder `json:"holder"`
	// Unfinished lists the learners, and the members that have never started.
	Unfinished []GateJoin `json:"unfinished"`
	// Open says that a new member could be admitted now. Obstacles says why not.
	Open      bool     `json:"open"`
	Obstacles []string `json:"obstacles"`
}

// GateHolder is whose turn it is.
type GateHolder struct {
	Run    string `json:"run"`
	Member string `json:"member"`
	// PeerURLs are empty when the turn is for stopping or removing Member.
	PeerURLs []string `json:"peerURLs"`
}

// GateJoin is a member that has not finished joining.
type GateJoin struct {
	ID string `json:"id"`
	// Name is empty until it has started.
	Name     string   `json:"name"`
	PeerURLs []string `json:"peerURLs"`
	Learner  bool     `json:"learner"`
}

// GateStatus reads the scaling gate, which needs a quorum. With Endpoints and no hosts, it makes no survey.
func GateStatus(ctx context.Context, target Target) (GateReport, error) {
	report := GateReport{Unfinished: []GateJoin{}, Obstacles: []string{}}
	view, err := target.quorumView(ctx)
	if err != nil {
		return report, err
	}
	defer view.close()
	anchor, health, err := view.read(ctx)
	var holder *gate.Holder
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, target.patience())
		defer cancel()
		holder, err = gate.Current(ctx, anchor)
	}
	if err != nil {
		return report, fmt.Errorf("the gate cannot be read: %w", err)
	}
	if holder != nil {
		report.Holder = &GateHolder{Run: holder.Run, Member: holder.Member, PeerURLs: orEmpty(holder.PeerURLs)}
		report.Obstacles = append(report.Obstacles, gate.HeldError{Holder: *holder}.Error())
	}
	unfinished := health.Learners
	for _, voter := range health.Down() {
		if voter.Name == "" {
			unfinished = append(unfinished, voter.Member)
		} else {
			report.Obstacles = append(report.Obstacles, quorum.Health{Voters: []quorum.Voter{voter}}.Whole().Error())
		}
	}
	for _, m := range unfinished {
		report.Unfinished = append(report.Unfinished, describeGateJoin(m))
		report.Obstacles = append(report.Obstacles, fmt.Sprintf("%s at %v has not finished joining", quorum.Label(m), m.PeerURLs))
	}
	report.Open = len(report.Obstacles) == 0
	return report, nil
}

func describeGateJoin(m snapshot.Member) GateJoin {
	return GateJoin{ID: fmt.Sprintf("%x", m.ID), Name: m.Name, PeerURLs: orEmpty(m.PeerURLs), Learner: m.Learner}
}
