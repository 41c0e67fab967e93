//go:build linux && e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

// tree is what the pages of a sound database are for.
type tree struct {
	root, keysRoot int
	leaves         []int
}

func (c *cluster) treeIn(path string) (t tree) {
	c.Helper()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true})
	c.must(err)
	c.must(errors.Join(db.View(func(tx *bbolt.Tx) error {
		t.root, t.keysRoot = int(tx.Cursor().Bucket().Root()), int(tx.Bucket([]byte("key")).Root())
		for id := 2; id < int(tx.Size())/pageSize; id++ {
			page, err := tx.Page(id)
			switch {
			case err != nil:
				return err
			case id == t.keysRoot && page.Type != "branch":
				return fmt.Errorf("the top of the keys is a %s page", page.Type)
			case page.Type == "leaf":
				t.leaves = append(t.leaves, id)
				id += page.OverflowCount
			}
		}
		return nil
	}), db.Close()))
	return t
}

func pageOf(db []byte, id int) []byte { return db[id*pageSize:][:pageSize] }

// wreck kills cp1's etcd and damages its database. The kubelet then tries to start etcd on it, as after a power cut.
func (c *cluster) wreck(damage func(db []byte, t tree) []byte) {
	c.Helper()
	c.sh("cp1", "systemctl stop kubelet")
	w := c.startWriter("cp1")
	c.each("crash", "cp1")
	w.stop()
	// The data that earlier runs have set aside would fill every hole.
	c.sh("cp1", "rm -rf /var/lib/requorum/runs /var/log/pods/*etcd*/etcd/*")
	db := c.fetch("cp1", database)
	c.must(os.WriteFile(c.path("copy.db"), db, 0o600))
	if db = damage(db, c.treeIn(c.path("copy.db"))); db == nil {
		c.sh("cp1", "rm "+database)
	} else {
		c.put("cp1", database, db)
	}
	c.sh("cp1", "systemctl start kubelet")
	c.await("etcd to fail", "on", "cp1", "sh", "-ec", `grep -qE 'panic|fatal|SIGBUS' /var/log/pods/*etcd*/etcd/*`)
}

type account struct {
	Verdict  string
	Holes    []struct{ FromRevision, ToRevision int64 }
	Affected []struct{ Key, Resource, Name string }
}

// account returns that of a salvage, and requires one of these verdicts.
func (r *run) account(verdicts ...string) account {
	r.c.Helper()
	got := decode[struct{ Salvage account }](r.c, r.stdout.String()).Salvage
	if !slices.Contains(verdicts, got.Verdict) {
		r.c.Fatalf("%s: the verdict is %q, want one of %q", r.label, got.Verdict, verdicts)
	}
	return got
}

// forgive stops expecting the writes that an account owns up to, and counts them.
func (c *cluster) forgive(a account) int {
	before := len(c.acknowledged)
	for _, affected := range a.Affected {
		delete(c.acknowledged, affected.Key)
	}
	for _, hole := range a.Holes {
		maps.DeleteFunc(c.acknowledged, func(_ string, w write) bool {
			return hole.FromRevision > 0 && hole.FromRevision <= w.revision && (hole.ToRevision == 0 || w.revision <= hole.ToRevision)
		})
	}
	return before - len(c.acknowledged)
}

func TestSalvageOnOneKubeadmHost(t *testing.T) {
	c := newCluster(t, 1, "kubeadm")
	c.rig("up", "kubeadm", "1", "3.6")
	c.populate()
	for i := range 300 {
		c.set(fmt.Sprintf("old%03d", i), strings.Repeat("v", 200))
	}
	c.purgeFirstSegment()
	loseNothing := func(flags ...string) {
		r := c.recover("cp1", flags...)
		r.recovered()
		r.account("complete")
	}

	c.chapter("the newest root page zeroed", func() {
		c.wreck(func(db []byte, t tree) []byte {
			clear(pageOf(db, t.root))
			return db
		})
		loseNothing()
	})

	c.chapter("the file deleted, with an older backup", func() {
		c.etcdctl("cp1", "snapshot", "save", c.path("backup.db"))
		c.wreck(func([]byte, tree) []byte { return nil })
		c.recover("cp1", "--from", c.path("backup.db")).refused("--to latest")
		loseNothing("--from", c.path("backup.db"), "--to", "latest")
	})

	c.chapter("a branch page zeroed", func() {
		c.etcdctl("cp1", "defrag") // which leaves no old copy of any page
		c.wreck(func(db []byte, t tree) []byte {
			clear(pageOf(db, t.keysRoot))
			return db
		})
		loseNothing()
	})

	c.chapter("three leaves zeroed", func() {
		c.etcdctl("cp1", "defrag")
		c.wreck(func(db []byte, t tree) []byte {
			for _, key := range []string{"old050", "old150", "old250"} {
				holds := func(id int) bool { return bytes.Contains(pageOf(db, id), []byte(key)) }
				clear(pageOf(db, t.leaves[slices.IndexFunc(t.leaves, holds)]))
			}
			return db
		})
		refused := c.recover("cp1")
		refused.refused("--accept-data-loss")
		if given := c.forgive(refused.account("holes")); given < 3 || given > 60 {
			c.Errorf("three leaves have cost %d keys", given)
		}
		c.recover("cp1", "--accept-data-loss").recovered()
	})

	c.chapter("the file truncated", func() {
		for i := range 300 {
			c.set(fmt.Sprintf("new%03d", i), strings.Repeat("v", 2000))
		}
		c.etcdctl("cp1", "defrag") // which puts the pages in the order of their revisions
		c.wreck(func(db []byte, _ tree) []byte {
			kept, _, _ := bytes.Cut(db, []byte(keyPrefix+"new100"))
			return kept
		})
		// The log has every key that was cut off. The leases went with the end of the file, so consent is needed.
		c.recover("cp1").refused("--accept-data-loss", "new-lease")
		c.recover("cp1", "--accept-data-loss").recovered()
	})
}

// purgeFirstSegment has etcd itself drop the start of its log.
func (c *cluster) purgeFirstSegment() {
	c.Helper()
	for range 70 {
		c.set("filler", strings.Repeat("x", 1e6))
	}
	c.set("filler", "")
	c.etcdctl("cp1", "compact", "--physical", fmt.Sprint(c.acknowledged[keyPrefix+"filler"].revision))
	c.etcdctl("cp1", "defrag")
	c.sh("cp1", `sed -i 's/--snapshot-count=.*/--snapshot-count=10\n    - --max-wals=1/' `+manifests+"etcd.yaml")
	// etcd purges when it starts, what a snapshot from before then has released.
	c.await("a snapshot", "on", "cp1", "sh", "-c", "ls "+memberDir+"/snap/*.snap")
	c.each("crash", "cp1")
	c.await("the first segment to be purged", "on", "cp1", "sh", "-c", "! ls "+memberDir+"/wal/0000000000000000-*")
	c.awaitHealthy("cp1")
}
