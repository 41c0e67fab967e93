package recovery_test

import (
	"os"
	"strings"
	"testing"

	"github.com/requorum/requorum/recovery"
)

// The shortcuts fail in silence, so only etcd's own log can show that they were taken.
func (b *bed) logged(name, text string) bool {
	log, err := os.ReadFile(b.Member(name).LogFile())
	b.must(err)
	return strings.Contains(string(log), text)
}

func TestAJoinerIsSeededWhereThereAreNoV2Keys(t *testing.T) {
	for minor, seeded := range map[string]bool{"3.5": false, "3.6": true, "3.7": true} {
		t.Run(minor, func(t *testing.T) {
			b := newBed(t, minor, 2)
			b.disaster()
			b.run(plainRecover, recovery.OutcomeRecovered)
			if sent := b.logged("m2", "receiving database snapshot"); sent == seeded {
				t.Errorf("the leader sent m2 a snapshot: %v", sent)
			}
			// What m2 was given must do for a restart, and for a recovery from its disk alone.
			b.Kill()
			b.must(b.Start())
			b.write("m2", 5)
			b.Kill()
			b.wipe("m1")
			b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered)
			b.checkServes("m2")
		})
	}
}

func TestTheSurvivorIsRoused(t *testing.T) {
	b := newBed(t, "3.6", 2)
	b.disaster()
	config, err := os.ReadFile(b.Member("m1").ConfigFile())
	b.must(err)
	// Left alone, it would now wait for five seconds at the least.
	b.must(os.WriteFile(b.Member("m1").ConfigFile(), append(config, "heartbeat-interval: 5000\nelection-timeout: 50000\n"...), 0o600))
	b.run(recoverWith(recovery.RecoverOptions{SingleNode: true}), recovery.OutcomeRecovered)
	if !b.logged("m1", "received MsgTimeoutNow") {
		t.Error("m1 was not told to stand for election")
	}
}
