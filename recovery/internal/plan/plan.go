package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/journal"
)

// Request is what the operator asked for.
type Request struct {
	Survivor       string
	Dead           []string
	AcceptDataLoss bool
	SingleNode     bool
}

// Plan is what to do. It may be carried out only if it has no Problems.
type Plan struct {
	*Diagnosis
	// Run is nil when there is nothing that can be done. A new one has no ID yet.
	Run *journal.Run
	// Resumed says that Run is an unfinished one, read from the hosts.
	Resumed bool
	// Problems are all the reasons to refuse, each with its way out.
	Problems []string
	// UndoLoss is what an undo gives up, or nil.
	UndoLoss *journal.Loss

	request Request
}

// Make chooses the least destructive remedy that works. Its only errors are of usage.
func Make(c *facts.Cluster, request Request) (*Plan, error) {
	p := &Plan{Diagnosis: Diagnose(c, request.Survivor), request: request}
	unfinished := c.Runs.Unfinished()
	if unfinished == nil && p.Verdict == Healthy && c.Backup == nil {
		return p, nil
	}
	if err := p.checkNames(); err != nil {
		return nil, err
	}
	p.Problems = slices.Clone(c.Obstacles)
	switch {
	case unfinished != nil && unfinished.State == journal.Undoing:
		p.refuse("Run %s is partly undone. Finish that with \"requorum undo\".", unfinished.ID)
	case unfinished != nil && Overtaken(c, unfinished) && request.Survivor == "" && c.Backup == nil:
		p.refuse("Run %[1]s is unfinished, but its survivor has been given other data since. To keep that data, close the run with \"requorum runs clean %[1]s\", or rebuild with --survivor NAME. To return to the data from before the run, use \"requorum undo --accept-data-loss\".", unfinished.ID)
	case unfinished != nil && !Overtaken(c, unfinished) && p.resumable(unfinished):
		p.resume(unfinished)
	case c.Backup != nil:
		if err := p.restoreBackup(); err != nil {
			return nil, err
		}
	case unfinished != nil:
		p.rebuild()
	default:
		p.choose()
	}
	if unfinished != nil && !p.Resumed {
		p.warn("Run %s cannot be finished, so this one takes its place.", unfinished.ID)
	}
	p.requireConsent()
	return p, nil
}

func (p *Plan) choose() {
	switch {
	case p.Verdict == Unknown && !p.overruled():
		p.refuse("%s", p.Summary)
		p.checkAbsent(p.Members)
		p.checkCertificates(p.Members)
		p.describeDamage()
		if len(p.contenders()) == 0 {
			p.refuse("If no other host has the data, restore a backup with --from.")
		}
	case p.Main == nil || !p.Main.HasData() && p.Verdict == QuorumLost:
		p.refuse("No disk has data to recover. Restore a backup with --from, or name a host that still has its data with --host.")
		p.describeDamage()
	case p.Verdict == Split:
		p.settleSplit()
	case p.Verdict == Degraded:
		p.mend(journal.Replace)
	case p.request.Survivor == "" && !p.request.SingleNode && p.majorityIntact():
		p.restart()
	default:
		p.rebuild()
	}
}

// overruled reports whether --survivor settles a doubt. It cannot make an empty or newly founded member the survivor.
func (p *Plan) overruled() bool {
	return p.request.Survivor != "" && p.Main != nil && p.Main.HasData() && !p.Main.newlyFounded
}

func (p *Plan) settleSplit() {
	onlyHashesDiffer := len(p.contenders()) < 2 && len(p.inState(StateOtherHistory)) == 0
	switch {
	case p.request.Survivor != "":
		// Clients may have seen the other side's revisions, and only a restore moves past those.
		p.rebuild()
	case onlyHashesDiffer && len(p.votersIn(StateHealthy)) >= p.Main.Quorum():
		p.mend(journal.Replace)
	default:
		p.refuse("%s Choose the side to keep with --survivor NAME --accept-data-loss; the other is set aside, not deleted.", p.Summary)
	}
}

// majorityIntact reports whether a majority still has sound data, and the best reachable log is among it.
func (p *Plan) majorityIntact() bool {
	intact := p.votersIn(soundStates...)
	return len(intact) >= p.Main.Quorum() && p.Main.ReplacedBy == nil && slices.ContainsFunc(intact, func(m *facts.Member) bool {
		return !m.Disk().Last.Before(p.Main.Best().Disk().Last)
	})
}

func (p *Plan) restart() {
	running := p.votersIn(StateHealthy, StateNoQuorum)
	if len(running) < p.Main.Quorum() {
		p.mend(journal.Start)
		return
	}
	p.refuse("etcd runs with sound data on %s, which is a majority, yet they have no quorum. A restore would not cure that: look at the network between them and at etcd's log. To rebuild all the same, give --survivor %s.", list(running), p.Main.Best().Name)
	p.checkCertificates(running)
	p.checkPeerPorts(running)
	p.checkSpace(running, func(*facts.Member) int64 { return 0 })
}

func (p *Plan) checkNames() error {
	known := strings.Join(facts.Names(p.Members), ", ")
	if len(p.Cluster.Reached()) == 0 {
		return nil // the members' names are not known yet
	}
	for _, name := range p.request.Dead {
		if p.Cluster.Named(name) == nil {
			return fault.Usage("--dead %s names no member; the members are %s", name, known)
		}
	}
	if name := p.request.Survivor; name != "" && p.Cluster.Named(name) == nil {
		return fault.Usage("--survivor %s names no member; the members are %s", name, known)
	}
	return nil
}

// requireConsent does not ask again for the losses of a resumed run, unless they may have grown: those of a rollback do until its fence.
func (p *Plan) requireConsent() {
	if p.Run != nil && (!p.Resumed || p.Run.Backup != nil && !p.Run.Did(journal.Fence, "")) && len(p.Run.Losses) > 0 && !p.request.AcceptDataLoss {
		p.refuse("The plan gives up data, as listed. If that is right, add --accept-data-loss.")
	}
}

func (p *Plan) refuse(format string, args ...any) {
	if problem := fmt.Sprintf(format, args...); !slices.Contains(p.Problems, problem) {
		p.Problems = append(p.Problems, problem)
	}
}

func (p *Plan) warn(format string, args ...any) {
	if p.Run != nil {
		p.Run.Warn(fmt.Sprintf(format, args...))
	}
}

func (p *Plan) describeDamage() {
	for _, m := range p.inState(StateDamaged) {
		p.refuse("%s: %s", m.Name, strings.Join(m.Disk().Damage, " "))
	}
}
