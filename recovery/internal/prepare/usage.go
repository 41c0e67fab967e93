package prepare

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/remedy"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/recovery/internal/task"
)

// measureUsage finds out what fills a database that has reached its quota. A plan can do without.
func measureUsage(ctx context.Context, session *survey.Session, d *cluster.Diagnosis) {
	if d.Main == nil || !d.Alarmed(cluster.AlarmNoSpace) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, session.Target.Timeout)
	defer cancel()
	if usage, err := session.Host(d.Main.Best()).MeasureUsage(ctx, d.Main.Best().Dirs()); err == nil {
		session.Cluster.Usage = &usage
	}
}

// explainFullDisks says what takes the room. The data that runs have kept comes first, as it is requorum's to free.
func explainFullDisks(ctx context.Context, session *survey.Session, disks []remedy.FullDisk) (explanations []string) {
	explanations, _ = task.Map(disks, func(disk remedy.FullDisk) (string, error) {
		host, lines := session.Host(disk.Member),
			[]string{fmt.Sprintf("On %s, these take most of that disk:", disk.Member.Name)}
		for _, run := range session.Cluster.AllRuns() {
			if kept, err := host.Kept(ctx, run.ID); err == nil && kept.Bytes > 0 {
				lines = append(lines, fmt.Sprintf("%s that run %s has kept; \"requorum runs clean %[2]s\" frees it",
					humanize.IBytes(uint64(kept.Bytes)), run.ID))
			}
		}
		largest, _ := host.LargestOnDisk(ctx, disk.Path) // the refusal stands without the list
		for _, occupant := range largest {
			lines = append(lines, fmt.Sprintf("%s in %q", humanize.IBytes(uint64(occupant.Bytes)), occupant.Path))
		}
		return strings.Join(lines, "\n"), nil
	})
	return explanations
}
