package salvage

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// Summary is what a backup or a disk holds.
type Summary struct {
	Revision int64 `json:"revision"`
	// Keys counts the live keys, except the reserved ones.
	Keys int64 `json:"keys"`
	// Version is the cluster's, such as "3.6": the oldest etcd that can serve
	// the data. It is empty if the data does not say.
	Version        string   `json:"version"`
	StorageVersion string   `json:"storageVersion,omitempty"`
	Members        []Member `json:"members"`
	Alarms         []Alarm  `json:"alarms"`
	AuthEnabled    bool     `json:"authEnabled"`
	// SizeBytes is the database's size, and InUseBytes that less its free pages.
	SizeBytes  int64 `json:"sizeBytes"`
	InUseBytes int64 `json:"inUseBytes"`
	Leases     int64 `json:"leases"`
	// Hash is the SHA-256 that ends a snapshot, in hex. Other sources have none.
	Hash string `json:"hash,omitempty"`
	// Kubernetes is nil if there are no Kubernetes objects.
	Kubernetes *keyspace.Objects `json:"kubernetes,omitempty"`
	// EncryptionKeys are those that an API server needs, such as "aescbc:key1".
	EncryptionKeys []string `json:"encryptionKeys"`
	// Damage is those of the Warnings that name a fault in the source, whether or not a restore makes it good.
	Damage   []string `json:"damage,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Inspect checks all of src, and sums it up.
func Inspect(ctx context.Context, src Source) (Summary, error) {
	var s Summary
	err := withReplayedDB(ctx, src, func(r *replay, db *database) error {
		census := keyspace.NewCensus()
		leases, err := r.read(ctx, db, census.See)
		if err != nil {
			return err
		}
		keys, encryptionKeys := census.Totals()
		s = Summary{
			Revision: r.Revision, Keys: keys, Leases: leases,
			Version: cmp.Or(r.disk.ClusterVersion, r.disk.StorageVersion), StorageVersion: r.disk.StorageVersion,
			Members: orEmpty(r.disk.Members), Alarms: orEmpty(r.disk.Alarms), AuthEnabled: r.disk.AuthEnabled,
			SizeBytes: db.tx.Size(), InUseBytes: db.tx.InUse(), Hash: hex.EncodeToString(db.hash),
			Kubernetes: keyspace.CountObjects(census.Names()), EncryptionKeys: orEmpty(encryptionKeys),
			Damage: r.files.damage, Warnings: r.Warnings,
		}
		return nil
	})
	return s, err
}

// orEmpty makes a list that is [] in JSON, not null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// List returns the live keys of src.
func List(ctx context.Context, src Source) (*keyspace.Listing, error) {
	var l *keyspace.Listing
	err := withReplayedDB(ctx, src, func(r *replay, db *database) error {
		l = &keyspace.Listing{Revision: r.Revision}
		_, err := r.read(ctx, db, keyspace.ListInto(l))
		return err
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Values returns the values of those keys that are live in src.
func Values(ctx context.Context, src Source, keys []string) (map[string][]byte, error) {
	wanted, values := map[string]bool{}, map[string][]byte{}
	for _, key := range keys {
		wanted[key] = true
	}
	err := withReplayedDB(ctx, src, func(r *replay, db *database) error {
		clear(values)
		_, err := r.read(ctx, db, func(rec *keyspace.Record) {
			if rec.Deleted {
				delete(values, string(rec.Key))
			} else if wanted[string(rec.Key)] {
				values[string(rec.Key)] = append([]byte{}, rec.Value...)
			}
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// EncryptionKeys lists the keys that kube-apiserver needs to read the live values of src.
func EncryptionKeys(ctx context.Context, src Source) (names []string, err error) {
	err = withSource(ctx, src, func(f *files) error {
		if err := f.readable(); err != nil {
			return err
		}
		var signs keyspace.KubernetesSigns
		needs, err := f.db.encryptionNeeds(ctx, &signs)
		if err != nil {
			return err
		}
		err = f.eachInTail(ctx, func(_ raftlog.Entry, c raftlog.Command) error {
			f.db.accounts.apply(c.Request)
			f.db.alarms.apply(c.Request.GetAlarm())
			needs.Forget(c.Request, !f.db.accounts.enabled && len(f.db.alarms) == 0)
			puts, _ := raftlog.Mutations(c.Request)
			for _, put := range puts {
				needs.Add(put.Key, put.Value)
				signs.See(put.Key, put.Value)
			}
			return nil
		})
		names = needs.Names(&signs)
		return err
	})
	return names, err
}

// encryptionNeeds first maps the file, which leaves most of each value unread. That fails if etcd commits, and then it
// scans the file.
func (db *database) encryptionNeeds(
	ctx context.Context, signs *keyspace.KubernetesSigns,
) (keyspace.EncryptionNeeds, error) {
	needs, live := keyspace.EncryptionNeeds{}, keyspace.NewLiveKeys()
	live.Follow = func(r *keyspace.Record) {
		delete(needs, string(r.Key))
		needs.Add(r.Key, r.Value)
		signs.SeeRecord(r)
	}
	if db.file == nil {
		return needs, nil
	}
	if err := db.check(ctx, newScan(live, db), noTask); !errors.Is(err, errChanged) {
		return needs, err
	}
	clear(needs)
	return needs, db.scan(ctx, func(r *keyspace.Record) error {
		live.Follow(r)
		return nil
	})
}

// Audited is what a thorough check of a disk found.
type Audited struct {
	// Damage is the complete list, and takes the place of Examine's. So do Lossless, Unusable, Doubts and Last.
	Damage   []string `json:"damage,omitempty"`
	Lossless bool     `json:"lossless,omitempty"`
	Unusable bool     `json:"unusable,omitempty"`
	Doubts   []string `json:"doubts,omitempty"`
	Last     Position `json:"last"`
	// Digest covers the keys that were live at the revision asked for, after any repair from the log. It is empty if
	// that revision is 0, was compacted away, or was never reached.
	Digest string `json:"digest,omitempty"`
	// Against names what the data was checked against, such as "the 151 writes in its log".
	Against []string `json:"against,omitempty"`
}

// Audit makes Restore's checks, and keeps no copy.
func Audit(ctx context.Context, src Source, revision int64) (Audited, error) {
	var audited Audited
	src.AcceptDamage = true
	err := retryIfChanged(func() error {
		return withSource(ctx, src, func(f *files) (err error) {
			audited = Audited{}
			if f.present && !f.unusable {
				err = f.replay(ctx, src, func(r *replay) error { return r.audit(ctx, revision, &audited) })
			}
			audited.Damage, audited.Lossless, audited.Unusable = f.damage, f.lossless(), f.unusable
			audited.Doubts, audited.Last = f.doubts, f.last()
			return err
		})
	})
	if err != nil {
		return Audited{}, fmt.Errorf("audit %s: %w", src.name(), err)
	}
	return audited, nil
}

func (r *replay) audit(ctx context.Context, revision int64, audited *Audited) (err error) {
	db := r.files.db
	r.live.Follow = func(rec *keyspace.Record) {
		if rec.Revision <= revision {
			r.live.Keep(rec)
		}
	}
	// Only a replay can prove a rewind.
	if revision > db.revision || r.proof != nil {
		err = r.replayToTemp(ctx, func(string) error { return nil })
	} else if db.file != nil {
		err = r.checkOriginal(ctx, r.live, noTask)
	}
	if revision > 0 && revision >= db.compacted() && revision <= r.Revision {
		audited.Digest, _ = r.live.Digest()
	}
	audited.Against = r.against
	return err
}
