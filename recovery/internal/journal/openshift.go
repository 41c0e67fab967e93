package journal

import "encoding/json"

// The steps that only OpenShift has.
const (
	Override     Action = "override"
	Redeploy     Action = "redeploy"
	OverrideBack Action = "override-back"
)

// OpenShift is set on a run whose etcd belongs to OpenShift's operator.
type OpenShift struct {
	// Noted says that Earlier has been read.
	Noted bool `json:"noted"`
	// Earlier is the value that the non-HA override had, and empty if it had none.
	Earlier json.RawMessage `json:"earlier,omitempty"`
	// Restored says that the override is as it was again.
	Restored bool `json:"restored"`
	// Reason is the forceRedeploymentReason that the run has set.
	Reason string `json:"reason,omitempty"`
}
