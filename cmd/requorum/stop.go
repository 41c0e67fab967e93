package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// slowStop is how long Ctrl-C may seem to do nothing before that is explained.
	slowStop = time.Second
	// lastMessageTimeout bounds the writing of abandon's message, as its reader may be stuck too.
	lastMessageTimeout = time.Second
	// agentSilenceLimit is well past the time in which a silent connection is given up.
	agentSilenceLimit = 30 * time.Second
)

// gracePeriods are how long the work may take to reach a safe point. Ctrl-C has none: the operator decides.
var gracePeriods = map[os.Signal]time.Duration{syscall.SIGTERM: 5 * time.Second, syscall.SIGHUP: time.Minute}

// interruptible lets the first signal stop the work at a safe point. It calls abandon at a second Ctrl-C, or when
// a signal's grace period is over: some work, such as a read from a dead disk, cannot be cancelled.
func interruptible(abandon func()) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, a recovery outlives the operator's SSH session
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A reader that goes away, as "| head" does, must not end a recovery half-way.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go stopOn(signals, func() { cancel(errInterrupted) }, abandon)
	return ctx, func() { cancel(nil) }
}

// stopOn counts a second Ctrl-C only after slowStop, because one key press can arrive twice: from the terminal and from
// a wrapper that passes signals on, or through the short-lived child that os/exec clones before its first command.
func stopOn(signals <-chan os.Signal, stop, abandon func()) {
	var first time.Time
	for received := range signals {
		if first.IsZero() {
			first = time.Now()
		}
		if grace, limited := gracePeriods[received]; limited || time.Since(first) >= slowStop {
			time.AfterFunc(grace, abandon)
		}
		stop()
	}
}

// abandon ends the process while its command still runs, which is as safe as any kill.
func (p *program) abandon(in invocation) {
	time.AfterFunc(lastMessageTimeout, func() { os.Exit(exitFailed) })
	advice := "Run the same command again."
	if readsHosts(in.command) && findFlag(in.command.Flags, "yes") != nil {
		advice = "Whatever it had stopped may still be stopped. Run the same command again to go on, " +
			"or \"requorum status\" to see where things stand."
	}
	err := fmt.Errorf("%w before the step in hand had ended, which is safe\n%s", errInterrupted, advice)

	p.writingJSON.Lock() // for good, so that the command cannot add a second document
	last := &program{errOut: p.errOut, json: in.json && !p.wroteJSON, explained: true}
	if in.changesMembers() {
		last.rejectChange(err)
	}
	code := last.finish(err)
	p.progress.Pause(func() {
		p.showError(err.Error())
		os.Exit(code)
	})
}

// watchedInput calls a timer's function when nothing has arrived for a while.
type watchedInput struct {
	io.Reader
	silence *time.Timer
	limit   time.Duration
}

func watchSilence(in io.Reader, limit time.Duration, silent func()) io.Reader {
	return watchedInput{in, time.AfterFunc(limit, silent), limit}
}

func (w watchedInput) Read(buffer []byte) (int, error) {
	n, err := w.Reader.Read(buffer)
	w.silence.Reset(w.limit)
	return n, err
}
