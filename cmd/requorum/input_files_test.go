package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func wantUsageError(t *testing.T, cmd *exec.Cmd, text string) {
	const code = exitUsage
	t.Helper()
	output, _ := cmd.CombinedOutput()
	if said := strings.Join(strings.Fields(string(output)), " "); cmd.ProcessState.ExitCode() != code || !strings.Contains(said, text) {
		t.Errorf("%v; want exit code %d and %q in: %s", cmd.ProcessState, code, text, said)
	}
}

func TestFileThatWouldBlockIsRefused(t *testing.T) {
	t.Parallel()
	together(t, []string{
		"status --inventory", "status --cacert", "status --key key --cert", "status --kubeconfig", "status -i", "status --ssh-config",
		"status --agent-binary", "recover --yes --ca-cert cert --ca-key", "snapshot verify none.db --age-identity",
		"snapshot list s3://bucket --s3-endpoint https://" + closedPort + " --s3-ca", "snapshot save out.db --age-recipient",
	}, func(t *testing.T, line string) {
		wantUsageError(t, inSandbox(t, line+" fifo"), "fifo is a named pipe that nothing writes to")
		wantUsageError(t, inSandbox(t, line+" /dev/zero"), "/dev/zero is a device")
	})
}

func TestPipesAreRead(t *testing.T) {
	t.Parallel()
	const inventory, wasRead = "hosts: [cp1, cp1]\n", `host "cp1" is already listed`

	named := inSandbox(t, "status --inventory fifo")
	go os.WriteFile(filepath.Join(named.Dir, "fifo"), []byte(inventory), 0o600) //nolint:errcheck // the output shows it
	wantUsageError(t, named, wasRead)

	// As from <(...), where the program may take longer to write than a named pipe may take to be opened.
	slow := inSandbox(t, "status")
	slow.Path, slow.Args = "/bin/bash", append([]string{"bash", "-c", `"$@" --inventory <(sleep 5; printf %s "$0")`, inventory}, slow.Args...)
	wantUsageError(t, slow, wasRead)

	piped := inSandbox(t, "status --ssh-config /dev/null --inventory /dev/stdin")
	piped.Stdin = strings.NewReader(inventory)
	wantUsageError(t, piped, wasRead)
}

func TestEveryFileFlagIsChecked(t *testing.T) {
	written := []string{"out", "output-file", "textfile"}
	for _, flag := range allFlags(new(program).app().Commands) {
		label, _ := describeFlag(flag)
		if name := flag.Names()[0]; strings.HasSuffix(label, " FILE") && !slices.Contains(slices.Concat(inputFlags, written), name) {
			t.Errorf("add %q to inputFlags, if the file is read", name)
		}
	}
}
