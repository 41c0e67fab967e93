package console

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/requorum/requorum/recovery"
	"golang.org/x/sys/unix"
)

const sceneVariable = "CONSOLE_TEST_SCENE"

func TestMain(m *testing.M) {
	if scene := os.Getenv(sceneVariable); scene != "" {
		play(scene)
		return
	}
	os.Exit(m.Run())
}

// play is the program on the terminal. It reports between angle brackets.
func play(scene string) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	page := NewPage(os.Stdout)
	prompter := Prompter{Interrupt: ctx, Progress: NewProgress(page)}
	switch scene {
	case "confirm":
		Remind(page, func(p *Page) { p.Text("the plan") })
		agreed, err := prompter.Confirm("Go?")
		fmt.Fprintf(os.Stderr, "<%v %v>", agreed, err != nil)
	case "secret":
		secret, err := prompter.Secret("Password:")
		fmt.Fprintf(os.Stderr, "<%x %v>", secret, err != nil)
	case "styles":
		page.Heading(Bad, "Failed.")
		prompter.Progress.Observe(recovery.Event{Kind: recovery.StepStarted, Step: "a", Text: "work"})
		prompter.Progress.Observe(recovery.Event{Kind: recovery.StepFinished, Step: "a", Text: "work"})
		fmt.Fprint(os.Stderr, "<>")
	}
}

type terminal struct {
	*testing.T
	keyboard, tty *os.File
	screen        *bufio.Reader
}

func newTerminal(t *testing.T) terminal {
	keyboard, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		tty.Close()
		keyboard.Close()
	})
	return terminal{t, keyboard, tty, bufio.NewReader(keyboard)}
}

func (t terminal) start(scene string, stdout *os.File, env ...string) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append([]string{sceneVariable + "=" + scene, "TERM=xterm"}, env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = t.tty, stdout, t.tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// until returns what appears up to and including text.
func (t terminal) until(text string) (seen string) {
	t.Helper()
	defer time.AfterFunc(time.Minute, func() { fmt.Fprint(t.tty, "\x00") }).Stop()
	for !strings.HasSuffix(seen, text) {
		b, err := t.screen.ReadByte()
		if err != nil || b == 0 {
			t.Fatalf("no %q after %q", text, seen)
		}
		seen += string([]byte{b})
	}
	return seen
}

func (t terminal) result() string {
	t.Helper()
	t.until("<")
	return strings.TrimSuffix(t.until(">"), ">")
}

func TestConfirm(t *testing.T) {
	for keys, want := range map[string]string{"y\r": "true false", "\tYES\t\r": "true false", "no\r": "false false", "\r": "false false", "\x04": "false true", "y\x03": "false true"} {
		term := newTerminal(t)
		term.start("confirm", term.tty)
		term.until("Go? [y/N] ")
		fmt.Fprint(term.keyboard, keys)
		if got := term.result(); got != want {
			t.Errorf("after %q, agreed and failed are %s, want %s", keys, got, want)
		}
	}
}

func TestConfirmIgnoresWhatWasTypedBeforeAndAsksAgainAfterASlip(t *testing.T) {
	term := newTerminal(t)
	fmt.Fprint(term.keyboard, "yes\r")
	term.until("yes\r\n")
	term.start("confirm", term.tty)
	term.until("[y/N] ")
	fmt.Fprint(term.keyboard, "yse\r")
	term.until("Type yes or no: ")
	fmt.Fprint(term.keyboard, "n\r")
	equal(t, term.result(), "false false")
}

func TestPlanIsSeenWhenOutputGoesToAFile(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	term := newTerminal(t)
	term.start("confirm", log)
	equal(t, term.until("[y/N] "), "the plan\r\nGo? [y/N] ")
}

func TestSecretIsHiddenAndTheEchoComesBack(t *testing.T) {
	for keys, want := range map[string]string{"p w\t\r": "70207709 false", "pw\x03": " true"} {
		term := newTerminal(t)
		term.start("secret", term.tty)
		term.until("Password: ")
		fmt.Fprint(term.keyboard, keys)
		equal(t, term.until(">"), "\r\n<"+want+">")
		if mode, err := unix.IoctlGetTermios(int(term.keyboard.Fd()), getTermios); err != nil || mode.Lflag&unix.ECHO == 0 {
			t.Errorf("after %q the echo is still off (%v)", keys, err)
		}
	}
}

func TestStylesOnlyWhereWanted(t *testing.T) {
	for setting, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		term := newTerminal(t)
		term.start("styles", term.tty, setting)
		if got := term.until("<>"); strings.Contains(got, "\x1b") != want {
			t.Errorf("with %s: %q", setting, got)
		}
	}
	t.Setenv("CLICOLOR_FORCE", "1")
	equal(t, drawn(80, func(p *Page) { p.Heading(Bad, "piped") }), "\npiped\n")
}
