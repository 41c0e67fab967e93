package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
)

// closedPort is the only host that scripts name, so that not even a broken guard can reach a real cluster.
const closedPort = "127.0.0.1:1"

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"requorum": main}) }

func TestScripts(t *testing.T) {
	if conn, err := net.Dial("tcp", closedPort); err == nil {
		conn.Close()
		t.Fatalf("these tests need nothing to listen on %s", closedPort)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("CLOSED", closedPort)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "onejson": oneJSON, "fits": fits},
	})
}

// exits CODE ARGS... runs requorum and requires that exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec("requorum", args[1:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// onejson FIELD... requires stdout to be exactly one JSON object, with those fields.
func oneJSON(ts *testscript.TestScript, _ bool, fields []string) {
	var document map[string]json.RawMessage
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &document))
	for _, field := range fields {
		if document[field] == nil {
			ts.Fatalf("the document has no %q", field)
		}
	}
}

func fits(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(checkPlain(ts.ReadFile("stdout") + ts.ReadFile("stderr")))
}

// checkPlain requires at most 80 columns, and nothing that a terminal acts on.
func checkPlain(text string) error {
	for line := range strings.SplitSeq(text, "\n") {
		if utf8.RuneCountInString(line) > 80 {
			return fmt.Errorf("over 80 columns: %q", line)
		}
		if strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsGraphic(r) }) {
			return fmt.Errorf("a control character in %q", line)
		}
	}
	return nil
}

func TestInterruptionIsNamed(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errInterrupted)
	if err := explainInterruption(ctx, fmt.Errorf("survey: %w", ctx.Err())); !errors.Is(err, errInterrupted) {
		t.Errorf("got %v", err)
	}
	other := errors.New("the disk is full")
	if err := explainInterruption(ctx, other); !errors.Is(err, other) {
		t.Errorf("another failure became %v", err)
	}
}
