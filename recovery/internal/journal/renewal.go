package journal

import "time"

// Renewal says which certificates a run renews.
type Renewal struct {
	// Before is the time before which they would have ended.
	Before time.Time `json:"before"`
	// Files has their paths, by the name of the host.
	Files map[string][]string `json:"files"`
}

// Renews reports whether the run renews a certificate of the host.
func (r *Run) Renews(h Host) bool { return r.Renewal != nil && len(r.Renewal.Files[h.Name]) > 0 }
