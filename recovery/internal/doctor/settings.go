package doctor

import (
	"fmt"
	"strconv"
)

// faultyReleases have a fault that loses or corrupts data, or blocks an upgrade.
var faultyReleases = []struct {
	minor, from, to int
	result          Result
	fault           string
}{
	{5, 0, 2, Failed, "can skip a write after a crash"},
	{5, 0, 5, Warning, "can end up with other revisions than its peers, if it crashes while it is defragmented"},
	{5, 1, 19, Warning, "does not store a learner's promotion in its database, which can break the upgrade to 3.6"},
}

func (e *Exam) checkReleases(c *Check) {
	for _, m := range e.members() {
		var minor, patch int
		if _, err := fmt.Sscanf(m.Server.Version+" "+m.Host.Version, " 3.%d.%d", &minor, &patch); err != nil {
			continue
		}
		for _, r := range faultyReleases {
			if minor == r.minor && r.from <= patch && patch <= r.to {
				c.add(r.result, m, "etcd 3.%d.%d %s. Upgrade to the newest 3.%[1]d", minor, patch, r.fault)
				break
			}
		}
	}
}

// dangerousSettings are matched by their value as etcd reads a boolean, in which 0 is false.
var dangerousSettings = []struct {
	name   string
	value  bool
	result Result
	harm   string
}{
	{"unsafe-no-fsync", true, Failed, "a power cut loses acknowledged writes, and can corrupt the database"},
	{"strict-reconfig-check", false, Warning, "etcd accepts changes of membership that cost its quorum"},
	{"max-wals", false, Warning, "the log grows until the disk is full"},
	{"max-snapshots", false, Warning, "the .snap files are never purged"},
}

func (e *Exam) checkSettings(c *Check) {
	for _, m := range e.members() {
		for _, s := range dangerousSettings {
			given := e.Settings[m][s.name]
			if value, err := strconv.ParseBool(given); err == nil && value == s.value {
				c.add(s.result, m, "With %s=%s, %s. Take it out with \"requorum manifests rollout --unset %[1]s\"",
					s.name, given, s.harm)
			}
		}
		if m.Etcd().QuotaBytes < 0 {
			c.add(Warning, m, "With the quota switched off, the database grows until the disk or the memory is full. "+
				"Set one with \"requorum manifests rollout --set quota-backend-bytes=BYTES\"")
		}
	}
}
