package backup_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age/armor"
	"github.com/google/go-cmp/cmp"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/snapshot/backup"
)

func TestEveryFormOpensAsItWasSaved(t *testing.T) {
	recipient, identity := newKey(t)
	other, _ := newKey(t)
	files := []backup.File{{Name: "hosts/cp1/ca.key", Mode: 0o600, Content: []byte("secret")}}
	for ending, form := range map[string]backup.Form{
		".db":          {},
		".db.zst":      {Compress: true},
		".db.age":      {Recipients: []string{other, recipient}},
		".tar.zst":     {Bundle: true, NoEncrypt: true},
		".tar.zst.age": {Bundle: true, Recipients: []string{recipient}},
	} {
		dir, temp := t.TempDir(), t.TempDir()
		var want []backup.File
		if form.Bundle {
			want = files
		}
		entry := save(t, sample(t), dir, form, backup.Options{TempDir: temp}, want...)
		checkHolds(t, dir, filepath.Base(entry.Name))
		checkHolds(t, temp)
		if mode := must(os.Stat(entry.Name)).Mode(); !strings.HasSuffix(entry.Name, ending) || mode != 0o600 {
			t.Errorf("%s with mode %s, want the ending %s", entry.Name, mode, ending)
		}
		b := checkOpensAs(t, dir, backup.Options{IdentityFiles: []string{identity}, TempDir: temp}, sample(t))
		if b.Name != entry.Name || b.Taken.Sub(entry.Taken).Abs() > time.Second || !slices.Equal(b.Format, entry.Format) || !cmp.Equal(b.Files, want) {
			t.Errorf("saved %+v, opened %+v", entry, b)
		}
		check(t, b.Close())
		checkHolds(t, temp)
	}
}

func TestNothingIsNamedBeforeItIsVerified(t *testing.T) {
	flipped := bytes.Clone(sample(t))
	flipped[len(flipped)/2]++
	for _, stream := range [][]byte{nil, sample(t)[:len(sample(t))-32], sample(t)[:8192], flipped} {
		dir := t.TempDir()
		draft := must(backup.Create(t.Context(), dir, backup.Form{}, backup.Options{}))
		_, receiveErr := draft.Receive(t.Context(), bytes.NewReader(stream))
		if _, err := draft.Publish(t.Context(), nil); receiveErr == nil || err == nil {
			t.Errorf("a bad stream of %d bytes: %v, %v", len(stream), receiveErr, err)
		}
		check(t, draft.Close())
		checkHolds(t, dir)
	}
}

func TestAFileThatAppearsMeanwhileIsNotOverwritten(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.db")
	draft := draftOf(t, sample(t), path, backup.Form{}, backup.Options{})
	place(t, dir, "a.db", 0, []byte("theirs"))
	if _, err := draft.Publish(t.Context(), nil); !errors.Is(err, snapshot.ErrBadBackup) || string(must(os.ReadFile(path))) != "theirs" {
		t.Errorf("got %v", err)
	}
}

func TestTheClearTextOfAnEncryptedBackupNeverEntersTheStore(t *testing.T) {
	recipient, _ := newKey(t)
	dir := t.TempDir()
	draftOf(t, sample(t), dir, backup.Form{Recipients: []string{recipient}}, backup.Options{TempDir: t.TempDir()})
	for _, path := range must(filepath.Glob(dir + "/.*/*")) {
		if size := must(os.Stat(path)).Size(); size > 0 {
			t.Errorf("%s has %d bytes", path, size)
		}
	}
}

func TestAStoreMeansItsNewestBackupEvenIfThatIsBad(t *testing.T) {
	dir := t.TempDir()
	place(t, dir, ownName(9, ".db"), 0, sample(t)) // copied just now, but its name knows better
	place(t, dir, "by-hand", 5, sample(t))
	place(t, dir, "notes.txt", 1, []byte("notes"))
	place(t, dir, "next.db.part", 1, sample(t)[:8192])
	if b := checkOpensAs(t, dir, backup.Options{}, sample(t)); filepath.Base(b.Name) != "by-hand" {
		t.Errorf("chose %s", b.Name)
	}
	for name, content := range map[string][]byte{ownName(2, ".db"): nil, "cut": sample(t)[:8192]} {
		place(t, dir, name, 2, content)
		if v, err := backup.Verify(t.Context(), dir, 0, backup.Options{}); err != nil || !strings.Contains(v.Problem, name) {
			t.Errorf("with %s as the newest: %+v, %v", name, v, err)
		}
		check(t, os.Remove(filepath.Join(dir, name)))
	}
}

func TestAnArmoredBackupIsNotPassedOver(t *testing.T) {
	dir := t.TempDir()
	recipient, identity := newKey(t)
	var text bytes.Buffer
	w := armor.NewWriter(&text)
	must(w.Write(sealed(recipient, sample(t))))
	check(t, w.Close())
	place(t, dir, "nightly.age", 1, text.Bytes())
	place(t, dir, ownName(9, ".db"), 9, sample(t))
	if b := checkOpensAs(t, dir, backup.Options{IdentityFiles: []string{identity}}, sample(t)); filepath.Base(b.Name) != "nightly.age" {
		t.Errorf("chose %s", b.Name)
	}
}

func TestAnUnusableTempDirIsNoVerdictOnAStore(t *testing.T) {
	dir := t.TempDir()
	place(t, dir, ownName(0, ".db"), 0, sample(t))
	v, err := backup.Verify(t.Context(), dir, 0, backup.Options{TempDir: filepath.Join(dir, "missing")})
	if !errors.Is(err, snapshot.ErrBadBackup) || !strings.Contains(err.Error(), "--temp-dir") || v.Problem != "" {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestABackupFromTheFutureIsNotRecent(t *testing.T) {
	dir := t.TempDir()
	place(t, dir, ownName(-24*365*100, ".db"), 0, sample(t))
	if v, err := backup.Verify(t.Context(), dir, time.Hour, backup.Options{}); err != nil || !strings.Contains(v.Problem, "in the future") {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestAnOpenShiftDirectoryGivesItsNewestPair(t *testing.T) {
	dir := t.TempDir()
	for _, stamp := range []string{"2024-01-01_000000", "2024-02-01_000000"} {
		place(t, dir, "snapshot_"+stamp+".db", 0, sample(t))
		place(t, dir, "static_kuberesources_"+stamp+".tar.gz", 0, gzipped(tarred(stamp, nil)))
	}
	b := checkOpensAs(t, dir, backup.Options{}, sample(t))
	if len(b.Files) != 1 || b.Files[0].Name != "2024-02-01_000000" || b.Taken.Month() != time.February {
		t.Errorf("got %+v", b)
	}
}
