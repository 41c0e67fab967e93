package agent

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/requorum/requorum/remote/internal/service"
	"github.com/requorum/requorum/remote/internal/wire"
)

// lockPatience outlasts the 15 seconds in which the agent of a dead run notices and exits.
const lockPatience = 25 * time.Second

// acquireLock takes the host's lock for holder. It returns "" on success, and otherwise who has it.
// The kernel frees the lock when its agent exits. Until then, heartbeats tell a live run from a dead one.
func (a *Agent) acquireLock(ctx context.Context, holder string, _ wire.Progress) (string, error) {
	a.lockMu.Lock()
	defer a.lockMu.Unlock()
	if a.lock != nil {
		return "", nil
	}
	file, err := os.OpenFile(a.lockPath, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	var lockErr error
	beats := map[time.Time]bool{}
	service.Await(ctx, lockPatience, func() bool {
		if info, err := file.Stat(); err == nil {
			beats[info.ModTime()] = true
		}
		lockErr = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		return !errors.Is(lockErr, syscall.EWOULDBLOCK) || len(beats) > 2
	})
	if lockErr == nil {
		a.lock = file
		// The name only improves the other run's message, so a full disk must not stop this one.
		_ = os.WriteFile(a.lockPath, []byte(holder), 0o600)
		return "", nil
	}
	file.Close()
	if !errors.Is(lockErr, syscall.EWOULDBLOCK) {
		return "", lockErr
	}
	if other, _ := os.ReadFile(a.lockPath); len(other) > 0 {
		return string(other), nil
	}
	return "another operator", nil
}

func (a *Agent) heartbeat(context.Context, wire.None, wire.Progress) (wire.None, error) {
	if err := a.requireLock(); err != nil {
		return wire.None{}, err
	}
	return wire.None{}, os.Chtimes(a.lockPath, time.Time{}, time.Now())
}

func (a *Agent) requireLock() error {
	a.lockMu.Lock()
	defer a.lockMu.Unlock()
	if a.lock == nil {
		return errors.New("this connection does not hold the host's lock")
	}
	return nil
}

func (a *Agent) unlock() {
	if a.lock != nil {
		a.lock.Close()
	}
}
