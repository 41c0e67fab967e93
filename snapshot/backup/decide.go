package backup

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/requorum/requorum/snapshot/backup/internal/recognize"
	"github.com/requorum/requorum/snapshot/backup/internal/retention"
	"github.com/requorum/requorum/snapshot/internal/archive"
)

func doomed(fate *Fate) bool { return !fate.Keep }

func (p *place) decide(ctx context.Context, fates []*Fate, policy Policy, knownGood string) error {
	if apply(policy, fates); !slices.ContainsFunc(fates, doomed) {
		return nil
	}
	good, revision, err := p.newestGood(ctx, fates, knownGood)
	if err != nil {
		return err
	}
	counted := []*Fate{fates[good]}
	for _, fate := range fates[good+1:] {
		if fate.Reason, err = p.doubtAbout(ctx, fate.Entry); err != nil {
			return err
		}
		if fate.Keep = fate.Reason != ""; !fate.Keep {
			counted = append(counted, fate)
		}
	}
	apply(policy, counted)
	// An old backup that was copied in has a new time.
	mayBeOld := !recognize.Dated(fates[good].object.Name)
	for _, fate := range counted {
		if fate.Keep {
			continue
		}
		format, err := p.glance(ctx, fate.object)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return blame(err)
		case format == nil && recognize.Own(fate.object.Name) != nil:
			fate.Reason = "it has a backup's name, but not its content"
		case mayBeOld:
			if fate.Reason, err = p.mayBeLater(ctx, fate.Entry, revision); err != nil {
				return err
			}
		}
		fate.Keep = fate.Reason != ""
	}
	return nil
}

// mayBeLater says why a backup may hold later data than the newest good one, which has this revision.
func (p *place) mayBeLater(ctx context.Context, entry Entry, revision int64) (string, error) {
	summary, err := p.check(ctx, &entry)
	switch {
	case isBadContent(err):
		return "the newest has no time in its name, and this one cannot be compared with it: " + err.Error(), nil
	case err == nil && summary.Revision > revision:
		return "it has a later revision than the newest, which has no time in its name", nil
	}
	return "", err
}

func apply(policy Policy, fates []*Fate) {
	var times []time.Time
	for _, fate := range fates {
		times = append(times, fate.Taken)
	}
	for i, reasons := range retention.Policy(policy).Reasons(times) {
		fates[i].Keep, fates[i].Reason = reasons != nil, strings.Join(reasons, ", ")
	}
}

// newestGood keeps all that it passes: one that cannot be opened here may be the best there is.
// The revision is 0 for knownGood, which is not read.
func (p *place) newestGood(ctx context.Context, fates []*Fate, knownGood string) (index int, revision int64, _ error) {
	for i, fate := range fates {
		fate.Keep = true
		switch {
		case fate.Name == knownGood:
			return i, 0, nil
		case knownGood != "":
			fate.Reason = "it is dated after the one just saved"
		case time.Until(fate.Taken) > clockSlack:
			fate.Reason = "it is dated in the future"
		default:
			entry := fate.Entry
			switch summary, err := p.check(ctx, &entry); {
			case isBadContent(err):
				fate.Reason = "it is not verified: " + err.Error()
			case err == nil && summary.Keys == 0:
				fate.Reason = "it holds no keys, so it does not count as good"
			default:
				return i, summary.Revision, err
			}
		}
	}
	return 0, 0, ErrNoGoodBackup
}

// doubtAbout says why a file that another tool named may be more, or less, than a backup.
func (p *place) doubtAbout(ctx context.Context, entry Entry) (string, error) {
	if recognize.Own(entry.object.Name) != nil {
		return "", nil
	}
	b, err := p.open(ctx, entry)
	if isBadContent(err) {
		return "it cannot be shown to be a backup: " + err.Error(), nil
	} else if err != nil {
		return "", err
	}
	defer b.Close()
	has := func(kind archive.Kind) bool { return slices.Contains(b.Format, string(kind)) }
	switch {
	case has(archive.Tar) || has(archive.Zip) && !recognize.IsRancher(entry.object.Name):
		return "it is an archive that may hold other files too", nil
	case !has(archive.Snapshot):
		return "it is a raw database, which may be in use", nil
	}
	return "", nil
}
