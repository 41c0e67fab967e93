// Package quorum judges, by linearizable reads, how many of a serving cluster's voters it can do without.
package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/parallel"
	"github.com/requorum/requorum/snapshot"
)

// readPatience is how long a voter may take over a read and still count as healthy.
const readPatience = 2 * time.Second

// Voter is a voting member, and how it answered.
type Voter struct {
	snapshot.Member
	// Fault is nil when a linearizable read went through it.
	Fault error
}

// Health is a cluster's membership at one moment.
type Health struct {
	Voters   []Voter
	Learners []snapshot.Member
}

// Voting lists the voters, healthy or not.
func (h Health) Voting() (members []snapshot.Member) {
	for _, voter := range h.Voters {
		members = append(members, voter.Member)
	}
	return members
}

// Clients returns a client of one member, which the caller of Read goes on owning.
type Clients func(snapshot.Member) (*clients.Etcd, error)

// Read takes the membership from anchor, and reads through every voter. It fails when anchor has no quorum.
func Read(ctx context.Context, anchor *clients.Etcd, clientOf Clients) (health Health, _ error) {
	members, err := anchor.Members(ctx)
	if err != nil {
		return health, err
	}
	health.Learners = slices.DeleteFunc(slices.Clone(members), func(m snapshot.Member) bool { return !m.Learner })
	voters := slices.DeleteFunc(members, func(m snapshot.Member) bool { return m.Learner })
	slices.SortFunc(voters, func(a, b snapshot.Member) int { return cmp.Compare(Label(a), Label(b)) })
	health.Voters, err = parallel.Map(voters, func(m snapshot.Member) (Voter, error) { return Voter{m, ask(ctx, m, clientOf)}, nil })
	return health, err
}

func ask(ctx context.Context, m snapshot.Member, clientOf Clients) error {
	if m.Name == "" {
		return errors.New("it has never started")
	}
	client, err := clientOf(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	return client.ReadAs(ctx, m.ID)
}

// Label is a member's name or, while it has none, its ID as etcdctl shows it.
func Label(m snapshot.Member) string { return cmp.Or(m.Name, fmt.Sprintf("%x", m.ID)) }

// Quorum is how many voters must serve.
func (h Health) Quorum() int { return len(h.Voters)/2 + 1 }

// Down lists the voters that do not serve.
func (h Health) Down() []Voter {
	return slices.DeleteFunc(slices.Clone(h.Voters), func(v Voter) bool { return v.Fault == nil })
}

// Spare is how many more voters can stop before quorum is lost.
func (h Health) Spare() int { return len(h.Voters) - len(h.Down()) - h.Quorum() }

// Whole says why not every voter serves.
func (h Health) Whole() error {
	if down := h.Down(); len(down) > 0 {
		return fmt.Errorf("the voter %s does not serve: %w", Label(down[0].Member), down[0].Fault)
	}
	return nil
}

// CanLose says why quorum would not outlast the stop of the member with this ID or, for 0, of any one voter.
func (h Health) CanLose(id uint64) error {
	serves := id == 0 || slices.ContainsFunc(h.Voters, func(v Voter) bool { return v.ID == id && v.Fault == nil })
	if h.Spare() > 0 || h.Spare() == 0 && !serves {
		return nil
	}
	return errors.New(h.String())
}

// String counts the voters, and names those that are down.
func (h Health) String() string {
	reason := fmt.Sprintf("%d of %d voters serve, and a quorum is %d", len(h.Voters)-len(h.Down()), len(h.Voters), h.Quorum())
	var down []string
	for _, v := range h.Down() {
		down = append(down, Label(v.Member))
	}
	if down != nil {
		reason += "; down: " + strings.Join(down, ", ")
	}
	return reason
}

// CanRemove says why the membership without this member would have no quorum.
func (h Health) CanRemove(id uint64) error {
	rest := Health{Voters: slices.DeleteFunc(slices.Clone(h.Voters), func(v Voter) bool { return v.ID == id })}
	if len(rest.Voters) == 0 {
		return errors.New("it is the only voter")
	}
	if rest.Spare() < 0 {
		return fmt.Errorf("without it %w", rest.CanLose(0))
	}
	return nil
}
