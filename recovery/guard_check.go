package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/quorum"
	"github.com/requorum/requorum/snapshot"
)

// GuardCheckReport is the result of GuardCheck.
type GuardCheckReport struct {
	// Safe says that quorum would outlast the loss. It is false on any error.
	Safe   bool   `json:"safe"`
	Reason string `json:"reason"`
	// Spare is how many more voters can stop. Voters is empty when there is no quorum to list them.
	Spare  int          `json:"spare"`
	Voters []GuardVoter `json:"voters"`
}

// GuardVoter is a voting member, and whether a linearizable read went through it.
type GuardVoter struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Serving bool   `json:"serving"`
	Problem string `json:"problem,omitempty"`
}

// GuardCheck says whether quorum would outlast the loss of the member with this name or hexadecimal ID or, for "", of any one voter.
// An error means that it could not tell. With Endpoints and no hosts, it makes no survey.
func GuardCheck(ctx context.Context, target Target, member string) (GuardCheckReport, error) {
	report := GuardCheckReport{Voters: []GuardVoter{}}
	view, err := target.quorumView(ctx)
	if err != nil {
		return report, err
	}
	defer view.close()
	_, health, err := view.read(ctx)
	if errors.Is(err, quorum.ErrLost) && ctx.Err() == nil {
		report.Reason = err.Error()
		return report, nil
	}
	if err != nil {
		return report, fmt.Errorf("could not tell: %w", err)
	}
	id, err := guardedMemberID(health, member)
	if err != nil {
		return report, err
	}
	for _, voter := range health.Voters {
		described := GuardVoter{ID: fmt.Sprintf("%x", voter.ID), Name: voter.Name, Serving: voter.Fault == nil}
		if voter.Fault != nil {
			described.Problem = voter.Fault.Error()
		}
		report.Voters = append(report.Voters, described)
	}
	report.Safe, report.Reason, report.Spare = health.CanLose(id) == nil, health.String(), max(0, health.Spare())
	return report, nil
}

func guardedMemberID(health quorum.Health, member string) (uint64, error) {
	if member == "" {
		return 0, nil
	}
	members := slices.Concat(health.Learners, health.Voting())
	var labels []string
	for _, m := range members {
		labels = append(labels, quorum.Label(m))
	}
	members = slices.DeleteFunc(members, func(m snapshot.Member) bool { return m.Name != member && fmt.Sprintf("%x", m.ID) != member })
	switch len(members) {
	case 0:
		return 0, fault.Usage("there is no member %q; choose from %s", member, strings.Join(labels, ", "))
	case 1:
		return members[0].ID, nil
	}
	return 0, fault.Usage("%d members are named %q; give the ID of one, such as %x", len(members), member, members[0].ID)
}
