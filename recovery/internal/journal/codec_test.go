package journal

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// sample is a journal as hosts hold it. Never edit the file: a new format gets a new one beside it.
func sample(t testing.TB) ([]byte, *Run) {
	t.Helper()
	return sampleNamed(t, "version1.json")
}

func sampleNamed(t testing.TB, name string) ([]byte, *Run) {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	run, err := Decode(content)
	if err != nil {
		t.Fatal(err)
	}
	return content, run
}

// leaves maps the path of each value in a JSON document to its text.
func leaves(path string, value json.RawMessage, into map[string]string) map[string]string {
	var object map[string]json.RawMessage
	var array []json.RawMessage
	switch {
	case json.Unmarshal(value, &object) == nil:
		for key, field := range object {
			leaves(path+"."+key, field, into)
		}
	case json.Unmarshal(value, &array) == nil:
		for i, item := range array {
			leaves(path+"["+strconv.Itoa(i)+"]", item, into)
		}
	default:
		into[path] = string(value)
	}
	return into
}

func openWhole(t *testing.T, name string) *Run {
	content, run := sampleNamed(t, name)
	kept, err := json.Marshal(run)
	if err != nil {
		t.Fatal(err)
	}
	got := leaves("", kept, map[string]string{})
	for path, want := range leaves("", content, map[string]string{}) {
		if got[path] != want {
			t.Errorf("%s is %s, want %s", path, got[path], want)
		}
	}
	return run
}

func TestASalvageOpensWhole(t *testing.T) {
	if run := openWhole(t, "version1-salvage.json"); !run.Did(SalvageData, "") || run.GivenBackup() == nil {
		t.Errorf("its words have changed their meaning: %+v", run)
	}
}

func TestVersion1OpensWhole(t *testing.T) {
	run := openWhole(t, "version1.json")
	if run.State != Finished || run.Survivor() != "cp1" || !run.Did(Promote, "cp2") || run.Did(AddLearner, "cp3") || run.Host("cp3").LeftOut != ByRequest || run.Losses[0].Kind != PoorerLog {
		t.Errorf("its words have changed their meaning: %+v", run)
	}
}

func TestEachCopyIsNewerThanTheLast(t *testing.T) {
	_, run := sample(t)
	before := run.Sequence
	content, err := run.Encode()
	if err != nil {
		t.Fatal(err)
	}
	if read, err := Decode(content); err != nil || read.Sequence != before+1 {
		t.Errorf("got %+v, %v", read, err)
	}
}

func TestBadJournalsAreRefused(t *testing.T) {
	content, _ := sample(t)
	edited := func(edit func(*Run)) []byte {
		_, run := sample(t)
		edit(run)
		content, _ := run.Encode()
		return content
	}
	for name, test := range map[string]struct {
		content []byte
		want    string
	}{
		"a newer version":      {[]byte(`{"version": 2, "hosts": "reshaped"}`), "format version 2, and this release reads 1"},
		"empty":                {nil, "unexpected end"},
		"null":                 {[]byte("null"), "format version 0"},
		"cut short":            {content[:len(content)/2], "unexpected end"},
		"no ID":                {edited(func(r *Run) { r.ID = "" }), "incomplete"},
		"no survivor":          {edited(func(r *Run) { r.Hosts[0].Role = Joiner }), "incomplete"},
		"nothing restored":     {edited(func(r *Run) { r.Restored = nil }), "what was restored"},
		"an unknown state":     {edited(func(r *Run) { r.State = "" }), "state"},
		"an unknown status":    {edited(func(r *Run) { r.Steps[0].Status = "" }), "unknown status"},
		"no verification":      {edited(func(r *Run) { r.Steps = r.Steps[:3] }), "verification"},
		"an unknown host":      {edited(func(r *Run) { r.UndoSteps[0].Hosts[0] = "cp9" }), "unknown host"},
		"a step for no member": {edited(func(r *Run) { r.Steps[5].Member = "" }), "unknown host"},
	} {
		if _, err := Decode(test.content); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	content, _ := sample(f)
	f.Add(content)
	f.Add([]byte(`{"version":1,"id":"a","state":"unfinished","remedy":"start","hosts":[{"name":"a"}],"steps":[{"action":"verify","status":"pending"}]}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		run, err := Decode(content)
		if err != nil {
			return
		}
		first, err := run.Clone().Encode()
		if err != nil {
			return // a time that JSON reads but does not write
		}
		again, err := Decode(first)
		if err != nil {
			t.Fatalf("its own copy is refused: %v", err)
		}
		again.Sequence--
		if second, _ := again.Encode(); !bytes.Equal(first, second) {
			t.Fatalf("a copy changed it:\n%s\n%s", first, second)
		}
		for _, step := range run.Steps {
			if step.Member != "" {
				run.LeaveOut(step.Member, "lost")
			}
		}
	})
}

func TestMergeKeepsTheNewestCopiesInOrderOfNumber(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	first := &Run{ID: "z", Number: 1, Sequence: 9, Started: late}
	second := &Run{ID: "b", Number: 2, Sequence: 3, Started: early}
	rival := &Run{ID: "a", Number: 2, Sequence: 1, Started: late}
	stale := &Run{ID: "z", Number: 1, Sequence: 8, Started: late}
	for _, copies := range [][]*Run{{stale, first, second, rival}, {rival, second, first, stale}} {
		if diff := cmp.Diff(Runs{first, second, rival}, Merge(copies)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestMergeDoesNotDependOnTheOrderOfHosts(t *testing.T) {
	behind := &Run{ID: "r", Sequence: 3, State: Running, Steps: []Step{{Status: Pending}}}
	for _, ahead := range []*Run{
		{ID: "r", Sequence: 3, State: Running, Steps: []Step{{Status: Done}}},
		{ID: "r", Sequence: 3, State: Undoing, Steps: behind.Steps},
	} {
		if Merge([]*Run{behind, ahead})[0] != ahead || Merge([]*Run{ahead, behind})[0] != ahead {
			t.Errorf("%+v does not win in both orders", ahead)
		}
	}
}

func TestCurrentAndUnfinished(t *testing.T) {
	const none = -1
	for _, test := range []struct {
		states              []State
		current, unfinished int
	}{
		{nil, none, none},
		{[]State{Finished, Running}, 1, 1},
		{[]State{Running, Finished}, 1, none},
		{[]State{Finished, Undoing}, 1, 1},
		{[]State{Finished, Aborted, Undone}, 0, none},
		{[]State{Running, Aborted}, 0, 0},
		{[]State{Undone}, none, none},
	} {
		var runs Runs
		for _, state := range test.states {
			runs = append(runs, &Run{State: state})
		}
		if current, unfinished := slices.Index(runs, runs.InEffect()), slices.Index(runs, runs.Unfinished()); current != test.current || unfinished != test.unfinished {
			t.Errorf("%+v: got %d and %d", test, current, unfinished)
		}
	}
}

func TestChangingACloneLeavesTheRun(t *testing.T) {
	_, run := sample(t)
	_, want := sample(t)
	clone := run.Clone()
	clone.Steps[0].Status = Pending
	clone.Disregard("cp1")
	clone.LeaveOut("cp2", "lost")
	clone.Reopen()
	clone.Record(Check{Name: "data", Result: CheckFailed})
	clone.Guard.Restored, clone.UndoSteps[0].Status, clone.Warnings[0] = false, Done, ""
	if diff := cmp.Diff(want, run); diff != "" {
		t.Error(diff)
	}
}
