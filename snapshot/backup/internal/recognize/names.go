package recognize

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/requorum/requorum/snapshot/internal/archive"
)

const ownLayout = "20060102T150405.000Z"

var (
	ownName       = regexp.MustCompile(`^etcd-(\d{8}T\d{6}\.\d{3}Z)-[0-9a-f]{4}(\.db|\.db\.zst|\.tar\.zst)(\.age)?$`)
	openShiftName = regexp.MustCompile(`^snapshot_(\d{4}-\d\d-\d\d_\d{6})(__POSSIBLY_DIRTY__)?\.db$`)
	k3sName       = regexp.MustCompile(`^(?:etcd-snapshot|on-demand)-.*-(\d{10})(\.zip)?$`)
	rkeName       = regexp.MustCompile(`(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)(_etcd)?\.zip$`)
	suggestive    = regexp.MustCompile(`(?i)etcd|snapshot|\.db(\.|$)`)
)

// NewName names a backup. Its random part keeps apart hosts whose timers fire together.
func NewName(taken time.Time, extension string) string {
	var random [2]byte
	_, _ = rand.Read(random[:])
	return fmt.Sprintf("etcd-%s-%x%s", taken.UTC().Format(ownLayout), random, extension)
}

// Extension is the ending of a name that tells its format.
func Extension(bundle, compressed, encrypted bool) string {
	extension := ".db"
	if bundle {
		extension = ".tar.zst"
	} else if compressed {
		extension = ".db.zst"
	}
	if encrypted {
		extension += ".age"
	}
	return extension
}

// Own returns the format that a name of NewName's promises, or nil for any other name.
func Own(name string) (format archive.Format) {
	match := ownName.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	if match[3] != "" {
		format = append(format, archive.Age)
	}
	if strings.HasSuffix(match[2], ".zst") {
		format = append(format, archive.Zstd)
	}
	if match[2] == ".tar.zst" {
		format = append(format, archive.Bundle)
	}
	return append(format, archive.Snapshot)
}

// IsOpenShift reports whether cluster-backup.sh would give a snapshot this name.
func IsOpenShift(name string) bool { return openShiftName.MatchString(name) }

// IsRancher reports whether k3s or RKE would give a backup this name.
func IsRancher(name string) bool { return k3sName.MatchString(name) || rkeName.MatchString(name) }

// Suggestive reports whether a name hints at a backup. That counts only where the content cannot be seen.
func Suggestive(name string) bool { return suggestive.MatchString(name) || IsRancher(name) }

// Unfinished reports whether a name is one that tools use for a file that they are still writing.
func Unfinished(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".part") || strings.HasSuffix(name, ".tmp")
}

// Dated reports whether a name holds a time.
func Dated(name string) bool { return !Taken(name, time.Time{}).IsZero() }

// Taken prefers the time in a name to that of the last change, which a copy resets.
func Taken(name string, modified time.Time) time.Time {
	for pattern, layout := range map[*regexp.Regexp]string{ownName: ownLayout, openShiftName: "2006-01-02_150405", rkeName: time.RFC3339} {
		if match := pattern.FindStringSubmatch(name); match != nil {
			if taken, err := time.Parse(layout, match[1]); err == nil {
				return taken
			}
		}
	}
	if match := k3sName.FindStringSubmatch(name); match != nil {
		seconds, _ := strconv.ParseInt(match[1], 10, 64)
		return time.Unix(seconds, 0).UTC()
	}
	return modified.UTC()
}
