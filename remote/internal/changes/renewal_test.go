package changes

import (
	"path/filepath"
	"testing"
)

func TestStoredRenewalIsPutBack(t *testing.T) {
	root, store := t.TempDir(), Store{t.TempDir()}
	put(t, store.runPath(run, renewalFile), sample(t, "renewed-v1.json", root))
	put(t, filepath.Join(root, "server.crt"), "renewed")
	renewal, err := store.LoadRenewal(run)
	must(t, err)
	must(t, renewal.PutBack())
	checkContent(t, filepath.Join(root, "server.crt"), "old")
	checkContent(t, store.runPath(run, "renewed/1-server.crt.undone"), "renewed")
}
