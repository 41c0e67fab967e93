package snapshot_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

var harms = []string{"zeroed", "stale", "swapped", "torn", "truncated"}

// harm damages one to three pages, or cuts the file short, and counts the pages in use that it has changed.
func (w *wreck) harm(random *rand.Rand, kind string, sound []byte, l layout) (db []byte, pages int, what string) {
	db, inUse := slices.Clone(sound), slices.Concat([]int{0, 1, l.root}, l.branches, l.leaves, l.continuation)
	if kind == "truncated" {
		kept := slices.Max(inUse) - random.IntN(1+slices.Max(inUse)>>random.IntN(6)*9/10)
		for _, id := range inUse {
			if id >= kept {
				pages++
			}
		}
		return db[:kept*l.size+random.IntN(2)*random.IntN(l.size)], pages, fmt.Sprint("at page ", kept)
	}
	// earlier is what a page held before its last write.
	earlier := func(id int) []byte {
		for _, old := range slices.Backward(w.older) {
			if len(old) >= (id+1)*l.size && !bytes.Equal(l.page(old, id), l.page(sound, id)) {
				return l.page(old, id)
			}
		}
		return make([]byte, l.size)
	}
	// A power cut harms the pages that were written last, and every commit writes a header, a root and branches.
	before := w.older[len(w.older)-12]
	recent := slices.DeleteFunc(slices.Clone(inUse), func(id int) bool {
		return len(before) >= (id+1)*l.size && bytes.Equal(l.page(before, id), l.page(sound, id))
	})
	for range 1 + random.IntN(3) {
		from := [][]int{inUse, inUse, inUse, recent, l.branches, {l.root, l.root, l.newestHeader}}[random.IntN(6)]
		id := from[random.IntN(len(from))]
		switch what += fmt.Sprint(" ", id); kind {
		case "zeroed":
			clear(l.page(db, id))
		case "stale":
			copy(l.page(db, id), earlier(id))
		case "swapped":
			other := inUse[random.IntN(len(inUse))]
			copy(l.page(db, id), l.page(sound, other))
			copy(l.page(db, other), l.page(sound, id))
			what += fmt.Sprint("/", other)
		case "torn":
			at := 512 * (1 + random.IntN(l.size/512-1))
			copy(l.page(db, id)[at:], earlier(id)[at:])
			what += fmt.Sprint("+", at)
		}
	}
	for _, id := range inUse {
		if !bytes.Equal(l.page(db, id), l.page(sound, id)) {
			pages++
		}
	}
	return db, pages, what
}

// twin has the wreck's records in other pages, as another member would.
func (w *wreck) twin(t testing.TB) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "twin")
	from := must(bbolt.Open(dbOf(w.dirs), 0o600, &bbolt.Options{ReadOnly: true}))(t)
	to := must(bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true, NoFreelistSync: true}))(t)
	check(t, bbolt.Compact(to, from, 0))
	check(t, to.Update(func(*bbolt.Tx) error { return nil }))
	check(t, cmp.Or(from.Close(), to.Close()))
	return must(os.ReadFile(path))(t)
}

// stockOutcome starts etcd on a damaged database, as it is or after bbolt's own first aid.
func (w *wreck) stockOutcome(t *testing.T, db []byte, revert bool) string {
	m := etcdtest.NewMember(t, w.minor, "m1", "--heartbeat-interval=10", "--election-timeout=100")
	defer m.Kill()
	path := dbOf(copyTo(t, w.dirs, m.MemberDir()))
	check(t, os.WriteFile(path, db, 0o600))
	if revert {
		if etcdtest.Command(t, "3.6", "bbolt", "surgery", "revert-meta-page", path, "--output", path+".new").Run() != nil {
			return "does not start"
		}
		check(t, os.Rename(path+".new", path))
	}
	served, answers := m.ServedAtStart()
	if !answers {
		return "does not start"
	}
	got := acknowledged{}
	for _, kv := range served {
		got[string(kv.Key)] = written{string(kv.Value), kv.Lease, kv.CreateRevision, kv.ModRevision, kv.Version}
	}
	if keys, _ := w.differences(got); len(keys) > 0 {
		return "wrong, unannounced"
	}
	return "complete"
}

type tally struct {
	sync.Mutex
	counts map[string]map[string]int
}

func (c *tally) add(row, column string, n int) {
	c.Lock()
	defer c.Unlock()
	if c.counts[row] == nil {
		c.counts[row] = map[string]int{}
	}
	c.counts[row][column] += n
}

func (c *tally) addSalvage(row string, s salvaged, pages int) {
	c.add(row, string(s.Verdict), 1)
	c.add(row, "pages", pages)
	c.add(row, "keys lost", s.lost)
	c.add(row, "keys named", len(s.Affected))
	if s.lost == 0 {
		c.add(row, "no key lost", 1)
	}
}

// TestSalvageAccountsForEveryDifference makes REQUORUM_SALVAGES trials. Past 100 it adds more databases, etcd 3.4's too.
// With REQUORUM_AGAINST_STOCK it gives stock etcd and bbolt the same files.
func TestSalvageAccountsForEveryDifference(t *testing.T) {
	t.Parallel()
	count := must(strconv.Atoi(cmp.Or(os.Getenv("REQUORUM_SALVAGES"), "60")))(t)
	wrecks := []*wreck{newWreck(t, "3.6", true, true), newWreck(t, "3.5", false, true), newWreck(t, "3.7", false, false)}
	if count > 100 {
		wrecks = append(wrecks, newWreck(t, "3.4", true, true), newWreck(t, "3.4", false, true),
			newWreck(t, "3.5", true, true), newWreck(t, "3.6", false, true), newWreck(t, "3.7", true, true))
	}
	results := &tally{counts: map[string]map[string]int{}}
	for i, w := range wrecks {
		twin := w.twin(t)
		own, twins := layoutOf(t, w.db), layoutOf(t, twin)
		t.Run(w.name, func(t *testing.T) {
			t.Logf("%d keys; %d branches, %d leaves, %d further pages", len(w.record), len(own.branches), len(own.leaves), len(own.continuation))
			for seed := i; seed < count; seed += len(wrecks) {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					t.Parallel()
					random, kind := rand.New(rand.NewPCG(uint64(seed), 1)), harms[seed/len(wrecks)%len(harms)]
					db, pages, what := w.harm(random, kind, w.db, own)
					t.Log(kind, what)
					member := w.with(t, db)
					alone := w.salvage(t, member)
					results.addSalvage("alone, "+kind, alone, pages)
					if seed%23 == 0 {
						alone.wantServed(t, w.minor)
					}
					switch random.IntN(3) {
					case 0:
						results.addSalvage("with a backup that the log reaches", w.salvage(t, member, snapshot.Source{File: w.recentBackup}), pages)
					case 1:
						results.addSalvage("with an older backup", w.salvage(t, member, snapshot.Source{File: w.oldBackup}), pages)
					case 2:
						other, _, what := w.harm(random, "zeroed", twin, twins)
						t.Log("in the other member", what)
						results.addSalvage("with another damaged member", w.salvage(t, member, w.with(t, other)), pages)
					}
					if os.Getenv("REQUORUM_AGAINST_STOCK") != "" {
						results.add("stock etcd, "+kind, w.stockOutcome(t, db, false), 1)
						results.add("revert-meta-page, "+kind, w.stockOutcome(t, db, true), 1)
					}
				})
			}
		})
	}
	for _, row := range slices.Sorted(maps.Keys(results.counts)) {
		t.Logf("%s: %v", row, results.counts[row])
	}
	if zeroed := results.counts["alone, zeroed"]; zeroed[string(snapshot.Complete)] == 0 || zeroed[string(snapshot.HasHoles)] == 0 {
		t.Error("the trials did not reach both verdicts")
	}
}
