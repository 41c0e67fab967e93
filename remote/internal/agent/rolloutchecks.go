package agent

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/service"
)

// vetSettings asks this host's own etcd whether it has each flag. Given a misspelt
// variable or key, it would start all the same, and the edit would seem to have worked.
func (s *subject) vetSettings(ctx context.Context, process *service.Process) error {
	const nobody = "65534"
	binary, user := s.config.Etcd.Binary, s.config.Etcd.User
	if binary == "" && process != nil && process.PID != 0 {
		binary, user = process.Executable(), nobody
	}
	if binary == "" {
		return nil
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(s.Revision.Set)), s.Revision.Unset) {
		if _, set := s.Revision.Set[name]; !set && s.has(name) {
			continue // it may be there by mistake
		}
		// The value stays out of it, as it may be a secret.
		if strings.Contains(askEtcd(ctx, binary, user, "--version", "--"+name+"="), "flag provided but not defined") {
			return fmt.Errorf("this etcd has no setting %s; see \"etcd --help\" for its release", name)
		}
	}
	return nil
}

func (s *subject) has(setting string) bool {
	settings, _ := manifests.Settings(s.search, *s.config.Etcd) // the preview reports the failure
	_, has := settings[setting]
	return has
}

// askEtcd runs the program through an open file, which works without the rights that it took to open it.
func askEtcd(ctx context.Context, binary, user string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	file, err := os.Open(binary)
	if err != nil {
		return ""
	}
	defer file.Close()
	cmd := exec.CommandContext(ctx, "/proc/self/fd/3", args...)
	cmd.ExtraFiles, cmd.Env, cmd.Dir = []*os.File{file}, []string{}, "/"
	if uid, gid, ok := lookupUser(user); ok && os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	}
	output, _ := cmd.CombinedOutput() // a flag without its value makes it fail either way
	return string(output)
}
