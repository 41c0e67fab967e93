package raftlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/requorum/requorum/snapshot/internal/mapping"
	"github.com/requorum/requorum/snapshot/internal/wire"
)

const (
	maxFaults = 32
	// maxIndex keeps sums of indexes and revisions from overflowing.
	maxIndex = 1 << 56
	// minEntryBytes is the least that the record of an entry takes.
	minEntryBytes = 24
)

var segmentName = regexp.MustCompile(`^([0-9a-f]{16})-[0-9a-f]{16}\.wal$`)

// Read indexes the log in dir. A directory that does not exist has an empty log.
func Read(ctx context.Context, dir string) (*Log, error) {
	log, err := readLog(ctx, dir, true)
	if errors.Is(err, mapping.ErrFault) {
		// Plain reads are slower, but say where a file fails, and go on behind it.
		return readLog(ctx, dir, false)
	}
	return log, err
}

func readLog(ctx context.Context, dir string, mapped bool) (*Log, error) {
	r := reader{Log: &Log{}}
	err := r.open(dir)
	for i := 0; err == nil && i < len(r.segments); i++ {
		s := r.segments[i]
		if len(r.Faults) >= maxFaults {
			r.Hidden += uint64(s.size / minEntryBytes)
			continue
		}
		if mapped {
			s.mapped = mapping.Map(s.file, s.size)
		}
		err = mapping.Guard(func() error { return r.readSegment(ctx, i) })
		s.forget()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r.Log, nil
}

type reader struct {
	*Log
	crc uint32
	// broken says that a fault lies between the last run and the next record.
	broken bool
	// chained says that crc is the checksum that the next segment must start from.
	chained bool
}

func (r *reader) open(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		match := segmentName.FindStringSubmatch(file.Name())
		if match == nil {
			continue
		}
		path := filepath.Join(dir, file.Name())
		info, err := os.Stat(path)
		if err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file", path)
		}
		var f *os.File
		if err == nil {
			f, err = os.Open(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue // a running etcd purged it
		} else if err != nil {
			return err
		}
		sequence, _ := strconv.ParseUint(match[1], 16, 64)
		r.segments = append(r.segments, &segment{file: f, sequence: sequence, size: min(info.Size(), maxSegmentBytes)})
		r.Bytes += info.Size()
	}
	return nil
}

func (r *reader) fault(s *segment, format string, args ...any) {
	what := s.file.Name() + " " + fmt.Sprintf(format, args...)
	r.Faults = append(r.Faults, Fault{What: what, Runs: len(r.Runs)})
	r.broken, r.chained = true, false
}

func (r *reader) readSegment(ctx context.Context, i int) error {
	s := r.segments[i]
	if i > 0 && s.sequence != r.segments[i-1].sequence+1 {
		r.fault(s, "does not follow %s: a segment is missing", filepath.Base(r.segments[i-1].file.Name()))
	}
	for offset, records := int64(0), 0; len(r.Faults) < maxFaults; records++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		f, data, ok := s.recordAt(offset, r.crc)
		if !ok {
			if offset, ok = r.stopped(i, offset, records); !ok {
				break
			}
			continue
		}
		if f.kind == crcRecord && r.chained && f.crc != r.crc {
			r.fault(r.segments[i-1], "has lost its end: the next segment does not continue its checksum")
		}
		r.crc, r.chained = f.crc, true
		if err := r.take(f, data, i); err != nil {
			r.fault(s, "has %v at byte %d", err, offset)
			r.Hidden += uint64(s.size-offset) / minEntryBytes
			break
		}
		offset = f.end
	}
	return nil
}

// stopped works out why there is no record at offset, and where to read on.
func (r *reader) stopped(i int, offset int64, records int) (next int64, more bool) {
	s := r.segments[i]
	last := i == len(r.segments)-1
	end := s.writtenEnd(offset)

	// The log is written in order. So if the record is whole now that later
	// bytes have been seen, etcd is appending, and this is a fair place to stop.
	s.forget()
	if _, _, ok := s.recordAt(offset, r.crc); ok {
		return offset, !last
	}
	// A segment gets its name only once its three opening records are synced.
	opened := records >= 3
	switch {
	case s.readErr != nil:
		r.fault(s, "cannot be read past byte %d (%v)", offset, s.readErr)
		end, s.readErr = s.size, nil
	case end == offset && opened:
		return 0, false
	case end == offset:
		r.fault(s, "is empty from byte %d", offset)
	case last && opened && s.torn(offset, end):
		r.Torn = fmt.Sprintf("%s at byte %d", s.file.Name(), offset)
		return 0, false
	default:
		symptom := "garbage"
		if _, ok := s.frameAt(offset); ok {
			symptom = "a record that fails its checksum"
		} else if head := s.bytesAt(offset, frameHeader); string(head) == string(zeros[:frameHeader]) {
			symptom = "a zeroed stretch"
		}
		r.fault(s, "has %s at byte %d", symptom, offset)
	}
	if next, r.crc, more = s.resume(offset, end); more {
		end = next
	}
	r.Hidden += uint64(end-offset)/minEntryBytes + 1
	return next, more
}

func (r *reader) take(f frame, data []byte, segment int) error {
	fields, err := wire.Parse(data)
	if err != nil || !fitsKind(fields, f.kind) {
		return errors.New("a malformed record")
	}
	switch f.kind {
	case metadataRecord:
		member, cluster := fields.Int[1], fields.Int[2]
		if r.MemberID != 0 && (member != r.MemberID || cluster != r.ClusterID) {
			return fmt.Errorf("the log of another member (%x of cluster %x)", member, cluster)
		}
		r.MemberID, r.ClusterID = member, cluster
	case stateRecord:
		if fields.Int[3] > maxIndex {
			return errors.New("an impossible commit index")
		}
		r.Commit = fields.Int[3]
	case snapshotRecord:
		if fields.Int[1] > maxIndex {
			return errors.New("a snapshot with an impossible index")
		}
		r.takeSnapshot(fields.Int[1], fields.Int[2])
	case entryRecord:
		term, index := fields.Int[2], fields.Int[3]
		if index == 0 || index > maxIndex {
			return errors.New("an entry with an impossible index")
		}
		r.takeEntry(index, place{term, f.data, int32(f.dataSize), int32(segment)})
	}
	return nil
}

// fitsKind tells an entry from a state, since the checksum does not cover the
// record's type. Field 1 is an entry's type and a state's term; field 4 is an
// entry's data, which a change of membership always has.
func fitsKind(fields wire.Fields, kind uint64) bool {
	switch kind {
	case entryRecord:
		return fields.Int[1] == 0 || fields.Bytes[4] != nil
	case stateRecord:
		return fields.Bytes[4] == nil && (fields.Int[1] > 0 || fields.Int[3] == 0)
	}
	return true
}

func (r *reader) takeEntry(index uint64, p place) {
	// An entry replaces whatever an earlier leader put at or after its index.
	for len(r.Runs) > 0 && r.Runs[len(r.Runs)-1].Base >= index {
		r.broken = r.broken || r.Runs[len(r.Runs)-1].afterFault
		r.Runs = r.Runs[:len(r.Runs)-1]
	}
	var run *Run
	if len(r.Runs) > 0 {
		run = r.Runs[len(r.Runs)-1]
		run.Truncate(index - 1)
	}
	// Within one term there is one log, so a fault that hid no entry breaks nothing.
	if run == nil || run.Last() != index-1 || r.broken && index > 1 && run.Term(index-1) != p.term {
		run = &Run{Base: index - 1, afterFault: r.broken}
		r.Runs = append(r.Runs, run)
	}
	run.places = append(run.places, p)
	r.broken, r.Hidden = false, 0
}

func (r *reader) takeSnapshot(index, term uint64) {
	r.Snapshot = max(r.Snapshot, index)
	// No leader is elected in term 1: only a restore writes a snapshot there.
	r.Restored = r.Restored || term == 1
	if len(r.Runs) > 0 {
		run := r.Runs[len(r.Runs)-1]
		if index == run.Base {
			run.BaseTerm = term
		}
		if index <= run.Base || run.Term(index) == term {
			return // the member's own snapshot of entries that it has
		}
		run.Truncate(index - 1)
	}
	r.Runs = append(r.Runs, &Run{Base: index, BaseTerm: term, afterFault: r.broken})
}
