package recovery_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/requorum/requorum/recovery"
)

func addWith(host string, options recovery.MemberOptions) command {
	options.Confirm = agree
	return func(ctx context.Context, target recovery.Target) (recovery.Report, error) {
		return recovery.AddMember(ctx, target, host, options)
	}
}

func add(host string) command { return addWith(host, recovery.MemberOptions{}) }

func replaceWith(member, host string) command {
	return func(ctx context.Context, target recovery.Target) (recovery.Report, error) {
		return recovery.ReplaceMember(ctx, target, member, host, recovery.MemberOptions{Consent: recovery.Consent{Confirm: agree}})
	}
}

func remove(member string) command {
	return func(ctx context.Context, target recovery.Target) (recovery.Report, error) {
		return recovery.RemoveMember(ctx, target, member, recovery.Consent{Confirm: agree})
	}
}

func stepIDs(report recovery.Report) string {
	var ids []string
	for _, step := range report.Steps {
		ids = append(ids, step.ID)
	}
	return strings.Join(ids, " ")
}

// alone leaves m1 as a cluster of one, and the others fenced and empty.
func (b *bed) alone() {
	b.disaster()
	b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered)
}

func TestOldMembersAreSetAsideAndRejoined(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.Kill()
	b.powerOff("m2", "m3")
	b.run(add("m2"), recovery.OutcomeRefused, "requorum recover")
	b.run(recoverWith(recovery.RecoverOptions{Consent: recovery.Consent{Dead: []string{"m2", "m3"}}}), recovery.OutcomeDegraded)
	b.run(add("m2"), recovery.OutcomeRefused, "m2 cannot be worked on")

	for _, name := range []string{"m2", "m3"} {
		b.setFault(nil, name)
		b.must(b.Member(name).Start())
		report := b.run(add(name), recovery.OutcomeDone)
		if len(report.Kept) != 1 || report.Kept[0].Name != name || report.Kept[0].Bytes == 0 {
			t.Errorf("the old data of %s was not kept: %+v", name, report.Kept)
		}
	}
	b.checkServes("m1", "m2", "m3")
	b.checkVerdict(recovery.Healthy)
	b.run(add("m2"), recovery.OutcomeNothingToDo)

	runs, err := recovery.CleanRuns(t.Context(), b.target, recovery.CleanOptions{Confirm: func([]recovery.PastRun) error { return nil }})
	if b.must(err); len(runs) != 3 || runs[2].Remedy != "member-add" || len(runs[2].Kept) != 1 {
		t.Errorf("the runs that were cleaned: %+v", runs)
	}
}

func TestRemoveAndReplace(t *testing.T) {
	b := newBed(t, "3.5", 4)
	b.run(remove("m4"), recovery.OutcomeDone)
	b.checkServes("m1", "m2", "m3")
	if b.Member("m4").Running() {
		t.Error("m4 still runs")
	}
	b.run(remove("m4"), recovery.OutcomeNothingToDo)
	b.run(remove("m9"), recovery.OutcomeRefused, "names no member")

	// m1 is also the host that was named.
	report := b.run(replaceWith("m1", "m4"), recovery.OutcomeDone)
	if got := stepIDs(report); got != "fence set-aside admit:m4 start:m4 promote:m4 remove:m1 retire verify" {
		t.Errorf("a member that serves must stay until its successor votes: %s", got)
	}
	b.checkServes("m2", "m3", "m4")
	b.elsewhere()
	b.checkVerdict(recovery.Healthy)
}

func TestBrokenMembersGoFirst(t *testing.T) {
	b := newBed(t, "3.7", 5)
	b.powerOff("m5")
	b.wipe("m4")
	checkUnchanged := b.unchanged("m4")
	b.run(add("m4"), recovery.OutcomeRefused, "--dead m5")
	b.run(remove("m2"), recovery.OutcomeRefused, "2 of 4 voters serve")
	b.run(addWith("m4", recovery.MemberOptions{Consent: recovery.Consent{Dead: []string{"m2", "m5"}}}), recovery.OutcomeRefused, "Take it out of --dead")
	checkUnchanged()
	b.run(addWith("m4", recovery.MemberOptions{Consent: recovery.Consent{Dead: []string{"m5"}}}), recovery.OutcomeDone, "not fenced")
	b.checkServes("m1", "m2", "m3", "m4")
}

func TestFailedJoinLeavesNoLearner(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.alone()
	b.setUnstartable("m3", true)
	b.target.Timeout = 8 * time.Second
	b.run(add("m3"), recovery.OutcomeFailed, "The last lines from etcd on m3")
	b.checkServes("m1")
	b.setUnstartable("m3", false)
	b.target.Timeout = 0
	b.run(add("m3"), recovery.OutcomeDone)
	b.checkServes("m1", "m3")
}

func TestKilledChangeResumes(t *testing.T) {
	for _, p := range []point{after("remove:m2"), after("set-aside"), after("admit:m2"), after("start:m2"), after("promote:m2")} {
		t.Run(p.String(), func(t *testing.T) {
			b := newBed(t, "3.6", 3)
			b.kill(replaceWith("m2", ""), p)
			b.write("m1", 3)
			b.elsewhere()
			report := b.run(replaceWith("m2", ""), recovery.OutcomeDone)
			if admitted := strings.HasSuffix(p.step, ":m2") && p.step != "remove:m2"; report.Resumed != admitted {
				t.Errorf("resumed: %v", report.Resumed)
			}
			b.checkServes("m1", "m2", "m3")
		})
	}
}

func TestJoinerThatStartsItself(t *testing.T) {
	b := newBed(t, "3.5", 2)
	b.alone()
	joiner := b.Member("m2")
	b.powerOff("m2")
	b.at(before("start:m2"), func() {
		config, err := os.ReadFile(joiner.ConfigFile())
		if b.must(err); !regexp.MustCompile(`state: "?existing`).Match(config) {
			t.Errorf("the joiner would found a cluster:\n%s", config)
		}
		b.must(joiner.Start())
	})
	b.run(addWith("m2", recovery.MemberOptions{NoStart: true, PeerURL: joiner.PeerURL}), recovery.OutcomeDone)
	b.checkServes("m1", "m2")
}

func TestRecoverAddsAHost(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.run(remove("m3"), recovery.OutcomeDone)
	b.run(plainRecover, recovery.OutcomeNothingToDo)
	b.run(recoverWith(recovery.RecoverOptions{Add: []string{"m3"}}), recovery.OutcomeRecovered)
	b.checkServes("m1", "m2", "m3")
}

func TestSoleMemberMovesToAnotherHost(t *testing.T) {
	b := newBed(t, "3.7", 2)
	b.alone()
	b.run(replaceWith("m1", "m2"), recovery.OutcomeDone)
	b.checkServes("m2")
}

func TestReplacementOfADeadHostResumesOnceThatIsForgotten(t *testing.T) {
	b := newBed(t, "3.6", 4)
	b.run(remove("m4"), recovery.OutcomeDone)
	b.powerOff("m2")
	replace := replaceWith("m2", "m4")
	b.kill(replace, after("promote:m4"))
	if report := b.run(replace, recovery.OutcomeDone); !report.Resumed {
		t.Error("the run was not resumed")
	}
	b.checkServes("m1", "m3", "m4")
}

func TestMemberUnderAnotherLoginIsReplacedInPlace(t *testing.T) {
	b := newBed(t, "3.6", 3)
	b.setFault(errors.New("permission denied"), "m2")
	if got := stepIDs(b.run(replaceWith("m2", "admin@m2"), recovery.OutcomeDone)); !strings.Contains(got, "promote:m2") {
		t.Errorf("the steps were %s", got)
	}
	b.checkServes("m1", "m2", "m3")
}
