//go:build linux && e2e && bench

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// benchRuns is five unless BENCH_RUNS says otherwise.
func benchRuns() int {
	if runs, err := strconv.Atoi(os.Getenv("BENCH_RUNS")); err == nil && runs > 0 {
		return runs
	}
	return 5
}

type samples []float64

func (s *samples) add(took time.Duration) { *s = append(*s, took.Seconds()) }

func repeat(work func() time.Duration) (s samples) {
	for range benchRuns() {
		s.add(work())
	}
	return s
}

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) String() string {
	return fmt.Sprintf("%.2f (%.2f to %.2f)", s.median(), slices.Min(s), slices.Max(s))
}

const noTarget = 0

// compare prints a row of the table that "make bench" ends with.
func compare(work string, measured, baseline samples, target float64) {
	ratio, verdict := measured.median()/baseline.median(), ""
	switch {
	case target == noTarget:
	case ratio <= target:
		verdict = fmt.Sprintf("%.3g, met", target)
	default:
		verdict = fmt.Sprintf("%.3g, missed", target)
	}
	fmt.Printf("| %s | %s | %s | %.2f | %s |\n", work, measured, baseline, ratio, verdict)
}

var anonymousMemory = regexp.MustCompile(`RssAnon:\s*(\d+) kB`)

// watchMemory follows requorum and its agents in this rig. peak stops that, and returns the most MiB that any one held.
func (c *cluster) watchMemory() (peak func() float64) {
	var most int
	var watching sync.WaitGroup
	stop := make(chan struct{})
	watching.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(100 * time.Millisecond):
			}
			for _, process := range c.ownProcesses() {
				status, _ := os.ReadFile(filepath.Join(process, "status")) // it may have ended
				if match := anonymousMemory.FindSubmatch(status); match != nil {
					kibibytes, _ := strconv.Atoi(string(match[1]))
					most = max(most, kibibytes)
				}
			}
		}
	})
	return func() float64 {
		close(stop)
		watching.Wait()
		return float64(most) / 1024
	}
}

func (c *cluster) ownProcesses() []string {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(processes, func(process string) bool {
		program, _ := os.Readlink(filepath.Join(process, "exe"))
		return program != binary && !strings.Contains(program, "/requorum/agent/")
	})
}
