package snapshot_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func TestSeedLearner(t *testing.T) {
	t.Parallel()
	voter := etcdtest.NewCluster(t, "3.6", 1)[0]
	voter.AwaitVersion()
	added, err := voter.Client().MemberAddAsLearner(t.Context(), []string{"http://127.0.0.1:1"})
	if err != nil {
		t.Fatal(err)
	}
	stream, err := os.ReadFile(voter.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	flipped := bytes.Clone(stream)
	flipped[len(flipped)/2] ^= 1
	cluster, learner := added.Header.ClusterId, added.Member.ID

	for name, bad := range map[string]struct {
		stream []byte
		id     uint64
		cause  string
	}{
		"cut short":  {stream[:len(stream)/2], learner, "hash"},
		"corrupt":    {flipped, learner, "hash"},
		"empty":      {nil, learner, "hash"},
		"a stranger": {stream, learner + 1, "no learner"},
		"a voter":    {stream, added.Header.MemberId, "no learner"},
	} {
		dir := t.TempDir()
		err := snapshot.SeedLearner(t.Context(), bytes.NewReader(bad.stream), filepath.Join(dir, "member"), cluster, bad.id)
		if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), bad.cause) || len(left) > 0 {
			t.Errorf("%s: the error is %v, and it left %v", name, err, left)
		}
	}

	member := filepath.Join(t.TempDir(), "member")
	if err := snapshot.SeedLearner(t.Context(), bytes.NewReader(stream), member, cluster, learner); err != nil {
		t.Fatal(err)
	}
	disk, err := snapshot.Examine(t.Context(), snapshot.Dirs{Member: member})
	if err != nil || len(disk.Damage) > 0 || disk.ClusterID != cluster || disk.MemberID != learner || len(disk.Members) != 2 || disk.Last.Index != disk.AppliedIndex {
		t.Errorf("the seeded disk is %+v: %v", disk, err)
	}
}
