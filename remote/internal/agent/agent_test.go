package agent

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/requorum/requorum/manifests"
)

const run = "20260101-000000-test"

// idle stands in for an etcd that is down, so that a test can lay out any half-done state of its files.
type idle struct{}

func (idle) Start() error    { return nil }
func (idle) Stop()           {}
func (idle) Running() bool   { return false }
func (idle) LogFile() string { return "" }

type fixture struct {
	*testing.T
	*Agent
	dir string
}

// fenced returns a host with a separate log directory, whose configuration is reached through a link.
func fenced(t *testing.T) fixture {
	dir := t.TempDir()
	f := fixture{t, ForSandbox(filepath.Join(dir, "etcd.yaml"), idle{}), dir}
	f.put("data/member/snap/db", "old database")
	f.put("logs/wal/0.wal", "old log")
	f.put("real.yaml", "# mine\nname: m1\ndata-dir: "+dir+"/data\nwal-dir: "+dir+"/logs/wal\nlisten-peer-urls: http://127.0.0.1:1\n")
	f.must(os.Symlink("real.yaml", filepath.Join(dir, "etcd.yaml")))
	_, err := f.fence(t.Context(), FenceRequest{Run: run}, nil)
	f.must(err)
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) put(name, content string) {
	f.Helper()
	path := filepath.Join(f.dir, name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.WriteFile(path, []byte(content), 0o640))
}

func (f fixture) record() *record {
	f.Helper()
	rec, err := f.load(run)
	f.must(err)
	return rec
}

// files maps each file and link outside the state directory to its mode and content.
func (f fixture) files() map[string]string {
	files := map[string]string{}
	f.must(filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(path, f.stateDir) {
			return err
		}
		info, _ := entry.Info()
		content, err := os.ReadFile(path)
		files[path] = info.Mode().String() + string(content)
		return err
	}))
	return files
}

func (f fixture) checkContent(path, want string) {
	f.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		f.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestPutBackFromEveryHalfDoneState(t *testing.T) {
	moveOld := func(f fixture, s slot) {
		f.must(os.MkdirAll(s.Keep, 0o700))
		f.must(os.Rename(s.Live, s.old()))
	}
	joined := func(f fixture) {
		f.must(f.setAside(f.Context(), f.record()))
		_, err := f.configure(f.Context(), ConfigureRequest{Run: run, Cluster: []manifests.Peer{{Name: "m1", URLs: f.record().Config.Etcd.PeerURLs}}}, nil)
		f.must(err)
		f.put("data/member/snap/db", "new database")
		f.put("logs/wal/0.wal", "new log")
	}
	for name, reach := range map[string]func(fixture){
		"only fenced":        func(fixture) {},
		"one slot set aside": func(f fixture) { moveOld(f, f.record().Slots[0]) },
		"set aside, unnoted": func(f fixture) { moveOld(f, f.record().Slots[0]); moveOld(f, f.record().Slots[1]) },
		"joined":             joined,
		"one slot vacated": func(f fixture) {
			joined(f)
			f.must(os.Rename(f.record().Slots[0].Live, f.record().Slots[0].undone()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := fenced(t)
			before := f.files()
			reach(f)
			for range 2 {
				f.must(f.putBack(t.Context(), f.record()))
				if diff := cmp.Diff(before, f.files()); diff != "" {
					t.Fatalf("(-before +after):\n%s", diff)
				}
			}
			if rec := f.record(); rec.SetAside {
				f.checkContent(filepath.Join(rec.Slots[0].undone(), "snap/db"), "new database")
				f.checkContent(filepath.Join(rec.Slots[1].undone(), "0.wal"), "new log")
			}
		})
	}
}

func TestSetAsideNeverOverwritesTheFirstCopy(t *testing.T) {
	f := fenced(t)
	unnoted := f.record()
	f.must(f.setAside(t.Context(), f.record()))
	f.put("data/member/snap/db", "new database")

	f.must(f.setAside(t.Context(), f.record()))
	if err := f.setAside(t.Context(), unnoted); err == nil {
		t.Error("a second set-aside that knew nothing of the first went through")
	}
	f.checkContent(filepath.Join(f.record().Slots[0].old(), "snap/db"), "old database")
	f.checkContent(filepath.Join(f.dir, "data/member/snap/db"), "new database")
}

func TestLockedDatabaseIsSeenAsRunning(t *testing.T) {
	f := fenced(t)
	etcd := *f.record().Config.Etcd
	db, err := os.Open(filepath.Join(f.dir, "data/member/snap/db"))
	f.must(err)
	defer db.Close()
	if running(t.Context(), etcd) {
		t.Error("a stopped etcd is taken for running")
	}
	f.must(syscall.Flock(int(db.Fd()), syscall.LOCK_EX))
	if !running(t.Context(), etcd) {
		t.Error("a locked database is not noticed")
	}
}

func TestRunIDCannotNameAnotherDirectory(t *testing.T) {
	f := fenced(t)
	for _, id := range []string{"", "..", "../agent", "a/b"} {
		if _, err := f.writeJournal(t.Context(), Journal{Run: id}, nil); err == nil {
			t.Errorf("%q was accepted", id)
		}
	}
}

// A field that is renamed or dropped, here or in a type of another package, would break the undo of a stored run.
func TestStoredRecordOpensWhole(t *testing.T) {
	f := fenced(t)
	stored, err := os.ReadFile("testdata/host-v1.json")
	f.must(err)
	f.must(f.writeRunFile(run, recordFile, stored))
	again, err := json.Marshal(f.record())
	f.must(err)
	var want, got any
	f.must(json.Unmarshal(stored, &want))
	f.must(json.Unmarshal(again, &got))
	addedSince := cmp.FilterPath(func(p cmp.Path) bool {
		stored, _ := p.Last().Values()
		_, isField := p.Last().(cmp.MapIndex)
		return isField && !stored.IsValid()
	}, cmp.Ignore())
	if diff := cmp.Diff(want, got, addedSince); diff != "" {
		t.Errorf("(-stored +read):\n%s", diff)
	}

	f.must(f.writeRunFile(run, recordFile, []byte(`{"version": 2}`)))
	if _, err := f.load(run); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("a newer record gave %v", err)
	}
}
