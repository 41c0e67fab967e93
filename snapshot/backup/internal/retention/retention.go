// Package retention decides which backups to keep, from their times alone.
package retention

import "time"

// Policy keeps the Last newest backups, and the newest of each of the latest Daily days and Weekly weeks that have one.
// Days are UTC, and weeks start on Monday.
type Policy struct{ Last, Daily, Weekly int }

// Reasons names, for each time, the rules that keep it. The times come newest first.
func (p Policy) Reasons(times []time.Time) [][]string {
	reasons := make([][]string, len(times))
	for i := range min(p.Last, len(times)) {
		reasons[i] = []string{"last"}
	}
	const day = 24 * time.Hour
	for _, rule := range []struct {
		name   string
		left   int
		period time.Duration
	}{{"daily", p.Daily, day}, {"weekly", p.Weekly, 7 * day}} {
		for i, t := range times {
			// Truncate counts from the zero time, which is a Monday's midnight in UTC.
			if rule.left > 0 && (i == 0 || !t.Truncate(rule.period).Equal(times[i-1].Truncate(rule.period))) {
				reasons[i] = append(reasons[i], rule.name)
				rule.left--
			}
		}
	}
	return reasons
}
