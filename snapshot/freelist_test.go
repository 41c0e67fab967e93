package snapshot_test

import (
	"errors"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

// etcd believes a stored freelist, so a wrong one would have it overwrite data.
func TestARestoredDatabaseHasATrueFreelist(t *testing.T) {
	disk := withTail(t, "3.6", func(m *etcdtest.Member) { fill(t, m.Client(), "/key/", 200, 5000) })
	target := scratchTarget(t)
	must(snapshot.Restore(t.Context(), snapshot.Source{Dirs: disk}, target))(t)

	db := must(bbolt.Open(dbOf(target.Dirs), 0o600, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true}))(t)
	pages := map[string]int{}
	err := db.View(func(tx *bbolt.Tx) (faults error) {
		for fault := range tx.Check() {
			faults = errors.Join(faults, fault)
		}
		for id := range int(tx.Size()) / db.Info().PageSize {
			pages[must(tx.Page(id))(t).Type]++
		}
		return faults
	})
	check(t, errors.Join(err, db.Close()))
	if pages["freelist"] == 0 || pages["free"] == 0 {
		t.Errorf("its pages are %v", pages)
	}
}
