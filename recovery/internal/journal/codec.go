package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// formatVersion changes only with a migration in Decode.
const formatVersion = 1

// ErrNewer marks a journal that is sound, and that only a later release can read.
var ErrNewer = errors.New("a later release wrote it")

var perMember = []Action{
	Provision, Remove, UpdatePeer, Configure, AddLearner, StartMember, Promote, ControlPlane, JoinCommand,
}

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
	if header.Version > formatVersion {
		return nil, fmt.Errorf("%w: it has format version %d, and this release reads %d",
			ErrNewer, header.Version, formatVersion)
	}
	if header.Version != formatVersion {
		return nil, fmt.Errorf("it has format version %d, and this release reads %d", header.Version, formatVersion)
	}
	var run Run
	if err := json.Unmarshal(content, &run); err != nil {
		return nil, err
	}
	if run.Scope == "" {
		run.migrateScope()
	}
	return &run, run.validate()
}

// migrateScope fills in what the first release left to the remedy's name.
func (r *Run) migrateScope() {
	switch r.Scope = WholeCluster; r.Remedy {
	case MemberAdd, MemberReplace, MemberRemove:
		r.Scope, r.KeepsQuorum = OneMember, true
	case Replace:
		r.KeepsQuorum = true
	}
}

func (r *Run) validate() error {
	if r.ID == "" || len(r.Hosts) == 0 || r.Plans(Restore) != r.Restores() {
		return errors.New("it is incomplete")
	}
	if r.Plans(SalvageData) != (r.Salvage != nil) {
		return errors.New("it does not say what is salvaged")
	}
	if r.Salvage != nil && slices.ContainsFunc(r.Salvage.Sources, func(name string) bool { return r.Host(name) == nil }) {
		return errors.New("its salvage names an unknown host")
	}
	if r.Did(Restore, "") && r.Restored == nil {
		return errors.New("it does not say what was restored")
	}
	if !slices.Contains([]State{Running, Finished, Aborted, Undoing, Undone}, r.State) {
		return fmt.Errorf("its state %q is unknown", r.State)
	}
	// A run whose steps end early would be resumed to a success that nothing has proved.
	if r.Scope != Configuration && (len(r.Steps) == 0 || r.Steps[len(r.Steps)-1].Action != Verify) {
		return errors.New("its steps do not end with a verification")
	}
	for _, step := range slices.Concat(r.Steps, r.UndoSteps) {
		names := step.Hosts
		if step.Member != "" || slices.Contains(perMember, step.Action) {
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
