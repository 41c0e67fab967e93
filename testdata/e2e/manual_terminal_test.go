//go:build linux && (e2e || soak)

package e2e

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// workstation is the reader's machine. The bastion will not do, as it shares this machine's files.
	workstation = "cp7"
	// profile makes a login shell end each command with its exit code.
	profile   = `cd; set +o emacs; PS1='\n<exit $?> '` + "\n"
	question  = "[y/N] "
	asksFirst = "Carry out this plan?"
)

var shellPrompt = regexp.MustCompile(`\n<exit (\d+)> `)

// setUp boots the workstation and some blank hosts, and installs the program and the operator's SSH files on the workstation.
func (m *manual) setUp(blank ...string) {
	m.Helper()
	m.each("add", append(blank, workstation)...)
	m.install(workstation, binary, "requorum")
	m.copySSHFiles()
	m.keepCAKeyOn("cp1")
}

func (m *manual) install(host, file, name string) {
	m.Helper()
	m.put(host, "/usr/local/bin/"+name, m.read(file))
	m.sh(host, "chmod 755 /usr/local/bin/"+name)
}

func (m *manual) copySSHFiles() {
	m.Helper()
	for _, name := range []string{"id_ed25519", "config", "known_hosts"} {
		m.put(workstation, "/root/.ssh/"+name, m.read(m.path("home/.ssh/"+name)))
	}
	m.sh(workstation, "chmod -R go= /root/.ssh")
}

// keepCAKeyOn puts the CA's key beside its certificate, as kubeadm and Kubespray do.
func (m *manual) keepCAKeyOn(host string) {
	m.Helper()
	m.put(host, "/etc/ssl/etcd/ca.key", m.read(m.path("ca.key")))
}

// A terminal is root's interactive shell on a host, with an SSH agent. Whoever sits at it answers yes.
type terminal struct {
	m        *manual
	keyboard io.Writer
	screen   *os.File
	line     string // the last one typed
}

func (m *manual) openTerminal(host string) *terminal {
	m.Helper()
	m.put(host, "/root/.bash_profile", []byte(profile))
	cmd := m.command(m.Context(), "on", host, "env", "TERM=dumb", "script", "-qc", "ssh-agent bash -l", "/dev/null")
	keyboard, err := cmd.StdinPipe()
	m.must(err)
	screen, output, err := os.Pipe()
	m.must(err)
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	m.must(cmd.Start())
	m.Cleanup(func() {
		_ = cmd.Wait() // the test's context has ended it, and the rig takes the shell down
		screen.Close()
	})
	t := &terminal{m: m, keyboard: keyboard, screen: screen, line: "the login"}
	t.await(exitOK)
	return t
}

// follow types a command of the manual, and requires its exit code and some texts in its output.
func (t *terminal) follow(page, pattern string, code int, mentions ...string) {
	t.m.Helper()
	t.enter(t.m.take(page, pattern)).await(code, mentions...)
}

// changeMembers follows one command of the page on members, and requires these voters.
func (m *manual) changeMembers(term *terminal, pattern string, voters ...string) {
	m.Helper()
	term.follow("members.md", "member "+pattern, exitOK, asksFirst)
	m.members = voters
	m.checkWhole()
}

func (t *terminal) enter(line string) *terminal {
	t.m.Helper()
	t.line = line
	_, err := fmt.Fprintln(t.keyboard, line)
	t.m.must(err)
	return t
}

// await reads up to the next prompt.
func (t *terminal) await(code int, mentions ...string) {
	t.m.Helper()
	t.m.must(t.screen.SetReadDeadline(time.Now().Add(patience)))
	shown, answered, chunk := "", 0, make([]byte, 1<<16)
	for !shellPrompt.MatchString(shown) {
		n, err := t.screen.Read(chunk)
		if shown += strings.ReplaceAll(string(chunk[:n]), "\r", ""); err != nil {
			t.m.Fatalf("%s: %v\n%s", t.line, err, shown)
		}
		for ; answered < strings.Count(shown, question); answered++ {
			_, err := fmt.Fprintln(t.keyboard, "y")
			t.m.must(err)
		}
	}
	if got := shellPrompt.FindStringSubmatch(shown)[1]; got != strconv.Itoa(code) {
		t.m.Fatalf("%s: exit %s, want %d\n%s", t.line, got, code, shown)
	}
	for _, text := range mentions {
		if unwrapped := strings.Join(strings.Fields(shown), " "); !strings.Contains(unwrapped, text) {
			t.m.Fatalf("%s: the output does not mention %q\n%s", t.line, text, shown)
		}
	}
}
