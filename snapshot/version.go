package snapshot

import (
	"fmt"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/requorum/requorum/snapshot/internal/engine"
)

// newestMinor is that of the etcd whose code does the replay.
const newestMinor = 7

// minorVersion turns "3.6.0" into "3.6".
func minorVersion(version string) (string, bool) {
	v, err := semver.NewVersion(version)
	if err != nil {
		return "", false
	}
	return fmt.Sprintf("%d.%d", v.Major, v.Minor), true
}

// atLeast reports whether a version such as "3.6" is 3.minor or later. An
// unknown one is not.
func atLeast(version string, minor int64) bool {
	v, err := semver.NewVersion(version + ".0")
	return err == nil && !v.LessThan(semver.Version{Major: 3, Minor: minor})
}

// mannerOf tells how the release that wrote a disk applied transactions. The
// disk records no patch number, so before 3.7 the rules need serverVersion in full.
func mannerOf(d Disk, serverVersion string) engine.Manner {
	rules, modern := engine.UnknownRules, atLeast(d.ClusterVersion, 7)
	if v, err := semver.NewVersion(strings.TrimPrefix(strings.TrimSpace(serverVersion), "v")); err == nil {
		rules, modern = engine.RulesOf(*v), v.Minor >= 7
	} else if modern {
		rules = engine.ChecksAll
	}
	return engine.Manner{Rules: rules, SkipsReads: !modern && len(d.Members) > 1}
}
