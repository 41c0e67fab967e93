package plan

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
)

func TestChooseReading(t *testing.T) {
	leading := func(m *facts.Member) { serving(m); m.Server.Leader = true }
	for name, c := range map[string]struct {
		cluster        *facts.Cluster
		member, want   string
		doubt, refusal string
	}{
		"a follower":              {cluster: cluster(leading, serving, serving), want: "cp2"},
		"the leader, if alone":    {cluster: cluster(leading, is(serving, damaged), stopped), want: "cp1"},
		"not an emptied member":   {cluster: cluster(is(running, emptied), leading, serving), want: "cp3"},
		"the best log":            {cluster: cluster(is(stopped, logTo(2, 50)), is(running, logTo(2, 900)), wiped), want: "cp2", doubt: "its disk was read"},
		"a sound log":             {cluster: cluster(is(stopped, logTo(2, 50)), is(stopped, logTo(2, 900), damaged), unreachable), want: "cp1", doubt: "may be on cp2, cp3"},
		"only damage":             {cluster: cluster(is(stopped, damaged), wiped, wiped), refusal: "damaged"},
		"two histories":           {cluster: cluster(is(serving, ofCluster(9)), stopped, stopped), refusal: "2 histories"},
		"one of two, by name":     {cluster: cluster(is(serving, ofCluster(9)), stopped, stopped), member: "cp1", want: "cp1", doubt: "2 histories"},
		"newly founded":           {cluster: cluster(founder), refusal: "probably wiped"},
		"newly founded, by name":  {cluster: cluster(founder), member: "cp1", want: "cp1", doubt: "probably wiped"},
		"nothing to read by name": {cluster: cluster(serving, serving, wiped), member: "cp3", refusal: "cp3 is empty"},
	} {
		reading, err := ChooseReading(c.cluster, c.member)
		switch doubts := strings.Join(reading.Doubts, " "); {
		case c.refusal != "":
			if !errors.Is(err, fault.ErrRefused) || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("%s: got %v", name, err)
			}
		case err != nil:
			t.Errorf("%s: %v", name, err)
		case reading.Member.Name != c.want || !strings.Contains(doubts, c.doubt) || (doubts == "") != (c.doubt == ""):
			t.Errorf("%s: got %s, with the doubts %q", name, reading.Member.Name, doubts)
		}
	}
}
