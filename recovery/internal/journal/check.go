package journal

import "slices"

// Result is how a check ended.
type Result string

// The results of a check.
const (
	Passed      Result = "passed"
	CheckFailed Result = "failed"
	Skipped     Result = "skipped"
)

// Check is one proof of success.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

// Record replaces the result of a check.
func (r *Run) Record(check Check) {
	r.Checks = append(slices.DeleteFunc(r.Checks, func(c Check) bool { return c.Name == check.Name }), check)
}
