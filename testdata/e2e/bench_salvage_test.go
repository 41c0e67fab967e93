//go:build linux && e2e && bench

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/requorum/requorum/testdata/etcdtest"
)

// TestBenchSalvage takes the slowest way: no database is whole, and with both headers gone every page is searched.
func TestBenchSalvage(t *testing.T) {
	c := systemdCluster(t, 1, "3.6", "env")
	for i, gigabytes := range []int64{1, 4} {
		target := []float64{3, noTarget}[i]
		dir := t.TempDir()
		file, output := etcdtest.LargeSnapshot(t, "3.6", gigabytes*gigabyte), filepath.Join(dir, "output")
		var restore, salvage, mebibytes samples
		for range benchRuns() {
			restore.add(c.timedOn(file, output, binary, "snapshot", "restore", file, "--data-dir", output))
			mend := c.zeroPages(file, c.treeIn(file))
			peak := c.watchMemory()
			salvage.add(c.timedOn(file, output, binary, "snapshot", "salvage", file, "--out", output, "--accept-data-loss"))
			mebibytes = append(mebibytes, peak())
			mend()
		}
		if whole, kept := c.sizeOf(file), c.sizeOf(output); kept < whole*8/10 {
			c.Fatalf("the salvage has kept %d bytes of %d", kept, whole)
		}
		compare(fmt.Sprintf("snapshot salvage against snapshot restore, %d GB", gigabytes), salvage, restore, target)
		compare("the same, MiB of anonymous memory against the limit", mebibytes, samples{512}, 1)
		c.must(os.Remove(file))
		c.must(os.RemoveAll(dir))
	}
}

func (c *cluster) sizeOf(path string) int64 {
	info, err := os.Stat(path)
	c.must(err)
	return info.Size()
}

// zeroPages clears the headers, the top of the keys' tree and three leaves.
func (c *cluster) zeroPages(path string, t tree) (mend func()) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	c.must(err)
	saved, n := map[int64][]byte{}, len(t.leaves)
	for _, id := range []int{0, 1, t.keysRoot, t.leaves[n/4], t.leaves[n/2], t.leaves[n*3/4]} {
		at := int64(id) * pageSize
		saved[at] = make([]byte, pageSize)
		_, err := file.ReadAt(saved[at], at)
		c.must(err)
		_, err = file.WriteAt(make([]byte, pageSize), at)
		c.must(err)
	}
	return func() {
		for at, page := range saved {
			_, err := file.WriteAt(page, at)
			c.must(err)
		}
		c.must(file.Close())
	}
}
