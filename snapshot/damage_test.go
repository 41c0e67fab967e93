package snapshot_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/requorum/requorum/snapshot"
	"github.com/requorum/requorum/testdata/etcdtest"
)

func overwrite(t testing.TB, path string, at int64, data []byte) {
	t.Helper()
	f := must(os.OpenFile(path, os.O_WRONLY, 0))(t)
	must(f.WriteAt(data, at))(t)
	check(t, f.Close())
}

func readStart(t testing.TB, path string) []byte {
	t.Helper()
	f := must(os.Open(path))(t)
	defer func() { _ = f.Close() }()
	data := make([]byte, 4<<20)
	return data[:must(f.Read(data))(t)]
}

// recordWith returns the extent of the WAL record that holds text.
func recordWith(t testing.TB, segment, text string) (start, end int64) {
	t.Helper()
	data := readStart(t, segment)
	for ; ; start = end {
		size := int64(binary.LittleEndian.Uint32(data[start:]))
		if size == 0 {
			t.Fatalf("no record with %q", text)
		}
		if end = start + 8 + (size+7)/8*8; bytes.Contains(data[start:end], []byte(text)) {
			return start, end
		}
	}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestDamage(t *testing.T) {
	t.Parallel()
	// The database has a0000 to a0039 and one more key; only the log has b0000 to b0039.
	const inDatabase, all = 41, 81
	cluster := etcdtest.NewCluster(t, "3.6", 1)
	fill(t, cluster[0].Client(), "a", 40, 2000)
	flushed(t, cluster[0])
	cluster.Kill()
	sound := dirsOf(cluster[0])
	rewind := keepDatabase(t, sound)
	cluster.Start()
	fill(t, cluster[0].Client(), "b", 40, 2000)
	newest := serve(t, cluster[0].Client()).Revision
	flushed(t, cluster[0])
	cluster.Kill()
	full := clone(t, sound)
	rewind()
	// End the log with the last of those keys.
	_, end := recordWith(t, segmentsOf(t, sound)[0], "b0039")
	overwrite(t, segmentsOf(t, sound)[0], end, make([]byte, 1<<16))

	type files struct{ db, wal string }
	inRecord := func(key string, offset int64, data []byte) func(*testing.T, files) {
		return func(t *testing.T, f files) {
			start, _ := recordWith(t, f.wal, key)
			overwrite(t, f.wal, start+offset, data)
		}
	}
	zeroFrom := func(key string, offset int64) func(*testing.T, files) {
		return inRecord(key, offset, make([]byte, 1<<20))
	}
	breakLeaf := func(t *testing.T, f files) {
		// Spoil the header of every page with that key, since old copies linger.
		data, size := readStart(t, f.db), os.Getpagesize()
		for at := 2 * size; at+size <= len(data); at += size {
			if binary.NativeEndian.Uint64(data[at:]) == uint64(at/size) && bytes.Contains(data[at:min(len(data), at+4*size)], []byte("a0020")) {
				overwrite(t, f.db, int64(at)+10, []byte{0xff, 0xff})
			}
		}
	}
	for name, c := range map[string]struct {
		harm         func(*testing.T, files)
		damage, note []string
		keys         int64 // -1 when nothing can be salvaged
		// unbounded cases leave no trace of the revisions that they lose.
		unbounded bool
		// lossless damage needs no consent.
		lossless bool
	}{
		"none":                       {harm: func(*testing.T, files) {}, keys: all},
		"last sectors never written": {harm: zeroFrom("b0039", 700), note: []string{"incomplete"}, keys: all - 1, unbounded: true},
		"last record truncated": {harm: func(t *testing.T, f files) {
			start, _ := recordWith(t, f.wal, "b0039")
			check(t, os.Truncate(f.wal, start+100))
		}, note: []string{"incomplete"}, keys: all - 1, unbounded: true},
		"bit flipped in last record": {harm: inRecord("b0039", 700, []byte("w")), damage: []string{"checksum", "Whatever followed"}, keys: all - 1},
		"bit flipped in the tail":    {harm: inRecord("b0020", 700, []byte("w")), damage: []string{".wal", "checksum", "are lost"}, keys: inDatabase + 20},
		"page zeroed in the tail": {
			harm:   inRecord("b0020", 100, make([]byte, 4096)),
			damage: []string{"at byte", "are lost", "power cut"}, keys: inDatabase + 20,
		},
		"length zeroed in the tail": {harm: inRecord("b0020", 0, make([]byte, 8)), damage: []string{"zeroed", "are lost"}, keys: inDatabase + 20},
		"length grown in the tail":  {harm: inRecord("b0020", 2, []byte{0x10}), damage: []string{"garbage", "are lost"}, keys: inDatabase + 20},
		"page zeroed before the tail": {
			harm:   inRecord("a0020", 0, make([]byte, 4096)),
			damage: []string{"No entry that the database lacks"}, keys: all, lossless: true,
		},
		"log ends before the database": {harm: zeroFrom("a0020", 0), damage: []string{"though the database has reached"}, keys: inDatabase, unbounded: true},
		"no log": {
			harm:   func(t *testing.T, f files) { check(t, os.RemoveAll(filepath.Dir(f.wal))) },
			damage: []string{"no log"}, keys: inDatabase, unbounded: true,
		},
		"empty log": {
			harm:   func(t *testing.T, f files) { check(t, os.Truncate(f.wal, 0)) },
			damage: []string{"is empty"}, keys: inDatabase, unbounded: true,
		},
		"random log": {
			harm:   func(t *testing.T, f files) { check(t, os.WriteFile(f.wal, randomBytes(1<<20), 0o600)) },
			damage: []string{"garbage at byte 0"}, keys: inDatabase,
		},
		"no database": {
			harm:   func(t *testing.T, f files) { check(t, os.Remove(f.db)) },
			damage: []string{"missing", "rebuilt"}, keys: all, lossless: true,
		},
		"truncated database": {
			harm:   func(t *testing.T, f files) { check(t, os.Truncate(f.db, 40000)) },
			damage: []string{"truncated", "rebuilt"}, keys: all, lossless: true,
		},
		"random database": {
			harm:   func(t *testing.T, f files) { overwrite(t, f.db, 0, randomBytes(1<<20)) },
			damage: []string{"no valid header"}, keys: all, lossless: true,
		},
		"broken leaf":       {harm: breakLeaf, damage: []string{"snap/db is broken", "page"}, keys: all, lossless: true},
		"first header lost": {harm: func(t *testing.T, f files) { overwrite(t, f.db, 0, make([]byte, 512)) }, note: []string{"headers"}, keys: all},
		"broken leaf and no start of the log": {harm: func(t *testing.T, f files) {
			breakLeaf(t, f)
			overwrite(t, f.wal, 0, make([]byte, 4096))
		}, damage: []string{"must be salvaged"}, keys: -1},
		"random everything": {harm: func(t *testing.T, f files) {
			check(t, os.WriteFile(f.db, randomBytes(1<<20), 0o600))
			check(t, os.WriteFile(f.wal, randomBytes(1<<20), 0o600))
		}, damage: []string{"must be salvaged"}, keys: -1},
		"snapshot received, not yet logged": {harm: func(t *testing.T, f files) {
			zeroFrom("b0005", 0)(t, f)
			copyFile(t, dbOf(full), filepath.Join(filepath.Dir(f.db), "00000000000000ff.snap.db"))
		}, note: []string{".snap.db", "newer"}, keys: all},
		"stale and broken received snapshots": {harm: func(t *testing.T, f files) {
			check(t, os.Rename(f.db, filepath.Join(filepath.Dir(f.db), "0000000000000010.snap.db")))
			check(t, os.WriteFile(filepath.Join(filepath.Dir(f.db), "0000000000000020.snap.db"), randomBytes(9000), 0o600))
			copyFile(t, dbOf(full), f.db)
			copyFile(t, segmentsOf(t, full)[0], f.wal)
		}, note: []string{"passed over"}, keys: all},
	} {
		t.Run(name, func(t *testing.T) {
			d := clone(t, sound)
			c.harm(t, files{dbOf(d), segmentsOf(t, d)[0]})
			disk := examine(t, d)
			wantMention(t, disk.Damage, c.damage...)
			wantMention(t, disk.Notes, c.note...)
			if !disk.Present || disk.Unusable != (c.keys < 0) || (len(disk.Damage) > 0) != (len(c.damage) > 0) || disk.Lossless != c.lossless {
				t.Fatalf("present %t, unusable %t, lossless %t, damage %q", disk.Present, disk.Unusable, disk.Lossless, disk.Damage)
			}
			if !c.unbounded && disk.RevisionBound < newest {
				t.Errorf("the revision bound is %d, but a client saw %d", disk.RevisionBound, newest)
			}
			wantRelation(t, snapshot.Same, disk, examine(t, full))

			dst := scratchTarget(t)
			for _, accept := range []bool{false, true} {
				if c.keys < 0 || len(c.damage) > 0 && !c.lossless && !accept {
					_, err := snapshot.Restore(t.Context(), snapshot.Source{Dirs: d, AcceptDamage: accept}, dst)
					if wantError(t, err, d.Member); accept || c.keys >= 0 {
						wantError(t, err, c.damage...)
					}
					wantEmpty(t, filepath.Dir(dst.Dirs.Member))
					continue
				}
				got := must(snapshot.Restore(t.Context(), snapshot.Source{Dirs: d, AcceptDamage: accept}, dst))(t).Salvage
				wantMention(t, got.Warnings, c.damage...)
				if got.Keys != c.keys || got.Last != disk.Last {
					t.Errorf("salvaged %+v; want %d keys up to %v", got, c.keys, disk.Last)
				}
				break
			}
		})
	}
}

func wantEmpty(t testing.TB, dir string) {
	t.Helper()
	if left := must(os.ReadDir(dir))(t); len(left) > 0 {
		t.Errorf("%s holds %v", dir, left)
	}
}

// A restored log starts at entry 1 like a founded one, but cannot stand in for its database.
func TestRestoredLogDoesNotReplaceItsDatabase(t *testing.T) {
	t.Parallel()
	src := withTail(t, "3.6", func(m *etcdtest.Member) { fill(t, m.Client(), "k", 3, 1) })
	m, _ := restoreAndStart(t, "3.6", snapshot.Source{Dirs: src})
	put(t, m.Client(), "after", "restore")
	m.Kill()
	check(t, os.Remove(dbOf(dirsOf(m))))
	if disk := examine(t, dirsOf(m)); !disk.Unusable {
		t.Errorf("usable, with damage %q", disk.Damage)
	}
}

// bbolt and etcd end the process on a bad page or record, so neither may meet one.
func TestRandomHarmToTheDatabaseNeverCrashes(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.NewCluster(t, "3.6", 1, "--snapshot-count=20")
	m := cluster[0]
	check(t, grant(t.Context(), m.Client(), 7, 3600))
	fill(t, m.Client(), "k", 60, 150)
	flushed(t, m)
	m.Kill()
	rewind := keepDatabase(t, dirsOf(m))
	cluster.Start()
	fill(t, m.Client(), "k", 5, 10)
	m.Kill()
	rewind()
	d := dirsOf(m)
	_, end := recordWith(t, segmentsOf(t, d)[0], "flush")
	check(t, os.Truncate(segmentsOf(t, d)[0], end+1<<14))
	original := bytes.TrimRight(readStart(t, dbOf(d)), "\x00")
	original = append(original, make([]byte, 2*os.Getpagesize())...)

	random := rand.New(rand.NewPCG(1, 1))
	refused := 0
	for i := range 150 {
		data := bytes.Clone(original)
		for range 1 + i%8 {
			at := random.IntN(len(data)/os.Getpagesize())*os.Getpagesize() + random.IntN(64<<random.IntN(6))
			data[at] ^= 1 << random.IntN(8)
		}
		check(t, os.WriteFile(dbOf(d), data, 0o600))
		examine(t, d)
		file := filepath.Join(t.TempDir(), fmt.Sprint(i))
		if _, err := snapshot.Save(t.Context(), snapshot.Source{Dirs: d}, file); err != nil {
			refused++
			wantEmpty(t, filepath.Dir(file))
		}
	}
	if refused < 10 || refused > 140 {
		t.Errorf("%d of 150 were refused; the harm should matter only sometimes", refused)
	}
}
