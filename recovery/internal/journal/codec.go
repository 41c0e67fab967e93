package journal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// formatVersion changes only with a migration in Decode.
const formatVersion = 1

// Encode returns the run's next copy, for every host to store.
func (r *Run) Encode() ([]byte, error) {
	r.Version = formatVersion
	r.Sequence++
	return json.MarshalIndent(r, "", " ")
}

// Decode reads one copy of a journal.
func Decode(content []byte) (*Run, error) {
	var header struct{ Version int }
	if err := json.Unmarshal(content, &header); err != nil {
		return nil, err
	}
	if header.Version != formatVersion {
		return nil, fmt.Errorf("it has format version %d, and this release reads %d", header.Version, formatVersion)
	}
	var run Run
	if err := json.Unmarshal(content, &run); err != nil {
		return nil, err
	}
	return &run, run.validate()
}

func (r *Run) validate() error {
	if r.ID == "" || len(r.Hosts) == 0 || (r.Remedy == Rebuild) != (r.Survivor() != "") {
		return errors.New("it is incomplete")
	}
	if r.Did(Restore, "") && r.Restored == nil {
		return errors.New("it does not say what was restored")
	}
	if !slices.Contains([]State{Running, Finished, Aborted, Undoing, Undone}, r.State) {
		return fmt.Errorf("its state %q is unknown", r.State)
	}
	// A run whose steps end early would be resumed to a success that nothing has proved.
	if len(r.Steps) == 0 || r.Steps[len(r.Steps)-1].Action != Verify {
		return errors.New("its steps do not end with a verification")
	}
	for _, step := range slices.Concat(r.Steps, r.UndoSteps) {
		names := step.Hosts
		if step.Member != "" || slices.Contains([]Action{Provide, Remove, Admit, StartMember, Promote, ControlPlane, JoinCommand}, step.Action) {
			names = append([]string{step.Member}, names...)
		}
		if slices.ContainsFunc(names, func(name string) bool { return r.Host(name) == nil }) {
			return fmt.Errorf("its step %s names an unknown host", step.ID())
		}
		if !slices.Contains([]Status{Pending, Done, Failed, Dropped}, step.Status) {
			return fmt.Errorf("its step %s has the unknown status %q", step.ID(), step.Status)
		}
	}
	return nil
}

// Clone returns a copy that shares nothing that a run changes.
func (r *Run) Clone() *Run {
	clone := *r
	clone.Hosts = slices.Clone(r.Hosts)
	clone.Steps = slices.Clone(r.Steps)
	clone.UndoSteps = slices.Clone(r.UndoSteps)
	clone.Checks = slices.Clone(r.Checks)
	clone.Warnings = slices.Clone(r.Warnings)
	if r.Guard != nil {
		clone.Guard = new(*r.Guard)
	}
	if r.OpenShift != nil {
		clone.OpenShift = new(*r.OpenShift)
	}
	return &clone
}

// Runs is a cluster's runs, oldest first.
type Runs []*Run

// Merge keeps the newest copy of each run.
func Merge(copies []*Run) Runs {
	newest := map[string]*Run{}
	for _, run := range copies {
		if known := newest[run.ID]; known == nil || known.Sequence < run.Sequence {
			newest[run.ID] = run
		}
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b *Run) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
	})
}

// Last returns the newest run that was not aborted, or nil.
func (runs Runs) Last() *Run {
	for _, run := range slices.Backward(runs) {
		if run.State != Aborted {
			return run
		}
	}
	return nil
}

// Current returns the newest run that is still in effect, or nil. It supersedes all before it.
func (runs Runs) Current() *Run {
	for _, run := range slices.Backward(runs) {
		if run.State != Aborted && run.State != Undone {
			return run
		}
	}
	return nil
}

// Unfinished returns the run that must be resumed or undone before any other begins, or nil.
func (runs Runs) Unfinished() *Run {
	if run := runs.Current(); run != nil && run.State != Finished {
		return run
	}
	return nil
}
