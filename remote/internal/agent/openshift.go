package agent

import (
	"path/filepath"
	"slices"
)

// movables are the slots, and the files that describe their data and so must go and come back with it.
// OpenShift's start script believes the cluster ID in revision.json, and archives data that it thinks is another cluster's.
func (rec *record) movables() []slot {
	if !rec.Config.Etcd.OpenShift {
		return rec.Slots
	}
	return append(slices.Clone(rec.Slots), slot{Live: filepath.Join(rec.Config.Etcd.DataDir, "revision.json"), Keep: rec.Slots[0].Keep})
}
