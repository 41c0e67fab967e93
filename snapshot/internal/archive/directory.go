package archive

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// SniffDir tells whether a directory is itself a backup, DataDir or OpenShift,
// and not just a place where backups are kept.
func SniffDir(dir string) (Kind, bool) {
	if _, ok := memberDir(dir); ok {
		return DataDir, true
	}
	names, _ := namesIn(dir)
	if _, ok := newestPair(names); ok {
		return OpenShift, true
	}
	return "", false
}

func memberDir(dir string) (string, bool) {
	for _, member := range []string{filepath.Join(dir, "member"), dir} {
		for _, sub := range []string{"snap", "wal"} {
			names, _ := namesIn(filepath.Join(member, sub))
			if slices.ContainsFunc(names, func(name string) bool { return memberFile.MatchString(sub + "/" + name) }) {
				return member, true
			}
		}
	}
	return "", false
}

func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

func (u *unpacker) directory(dir string) error {
	if member, ok := memberDir(dir); ok {
		if isLoneDatabase(member) && !u.opts.Damaged {
			u.Format = append(u.Format, DataDir)
			return u.database(filepath.Join(member, "snap", "db"))
		}
		u.member(member)
		return nil
	}
	names, err := namesIn(dir)
	if pair, ok := newestPair(names); ok {
		return u.openShift(pair, func(name string) string { return filepath.Join(dir, name) })
	}
	if err == nil && slices.Contains(names, "member") {
		_, err = namesIn(filepath.Join(dir, "member"))
	}
	if os.IsPermission(err) {
		return fileio.BadIfUnreadable(err)
	}
	return fileio.Badf("%s is neither an etcd data directory nor one that OpenShift's cluster-backup.sh wrote; "+
		"name a backup file", u.name)
}

// isLoneDatabase reports whether a member directory has no log, and no database but snap/db.
func isLoneDatabase(member string) bool {
	names, _ := namesIn(filepath.Join(member, "snap"))
	received := func(name string) bool { return strings.HasSuffix(name, ".snap.db") }
	onlyDB := slices.Contains(names, "db") && !slices.ContainsFunc(names, received)
	return onlyDB && !raftlog.Exists(filepath.Join(member, "wal"))
}

func (u *unpacker) member(dir string) {
	u.Source.Dirs.Member, u.Source.Label, u.Format = dir, u.subject(), append(u.Format, DataDir)
}

// pair is one run of cluster-backup.sh.
type pair struct {
	// resources is empty if that file is missing.
	snapshot, resources string
	taken               time.Time
	// other is a snapshot in another directory, and so perhaps of another cluster.
	other string
}

// newestPair returns the newest snapshot, with the resources of the same time only.
func newestPair(names []string) (newest pair, ok bool) {
	for _, name := range names {
		match := openShiftName.FindStringSubmatch(path.Base(name))
		if match == nil {
			continue
		}
		taken, err := time.Parse(openShiftLayout, match[1])
		switch {
		case err != nil:
		case ok && path.Dir(name) != path.Dir(newest.snapshot):
			newest.other = name
		case !ok || taken.After(newest.taken):
			ok, newest.snapshot, newest.taken = true, name, taken
			newest.resources = path.Join(path.Dir(name), "static_kuberesources_"+match[1]+match[2]+".tar.gz")
		}
	}
	if !slices.Contains(names, newest.resources) {
		newest.resources = ""
	}
	return newest, ok
}

// openShift unpacks a pair. locate returns the local path of a name.
func (u *unpacker) openShift(p pair, locate func(name string) string) error {
	if err := u.enter(OpenShift); err != nil {
		return err
	}
	whole := u.name
	if p.resources != "" {
		u.name = fmt.Sprintf("%s in %s", path.Base(p.resources), whole)
		if err := u.resources(locate(p.resources)); err != nil {
			return err
		}
	}
	u.Taken, u.name = p.taken, fmt.Sprintf("%s in %s", path.Base(p.snapshot), whole)
	return u.path(locate(p.snapshot))
}

func (u *unpacker) resources(file string) error {
	f, err := u.open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	z, err := gzip.NewReader(f)
	if err != nil {
		return u.broken(Gzip, err)
	}
	in := u.bounded(z, Gzip, 2*MaxFileBytes)
	if err := u.eachInTar(in, u.hold); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, in)
	return err
}
