package merge

import (
	"bytes"
	"context"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

// A record's key is 8 bytes of revision, this, and the rest of 8 bytes that order the changes of one transaction.
var separator = []byte("_\x00\x00\x00\x00")

const revisionSize, keySize = 8, 17

// nextRecord finds the first bytes that are a whole record by themselves, whatever page they are in.
// It returns where they begin, or -1.
func nextRecord(b []byte) (at int, k, v []byte) {
	var parsed keyspace.Record
	for from := revisionSize; from < len(b); from++ {
		found := bytes.Index(b[from:], separator)
		if found < 0 {
			break
		}
		from += found
		at = from - revisionSize
		if k, v = splitRecord(b[at:]); len(v) > 0 && keyspace.ParseRecord(&parsed, k, v) == nil {
			return at, k, v
		}
	}
	return -1, nil, nil
}

// splitRecord needs no list of elements: etcd writes the fields of a KeyValue in the order of their numbers, and a
// revision starts with a byte that is no field's.
func splitRecord(b []byte) (k, v []byte) {
	const lastField = 6
	if len(b) <= keySize {
		return nil, nil
	}
	start := keySize
	if b[start] == 't' {
		start++
	}
	end := start
	for previous := protowire.Number(0); end < len(b); {
		number, kind, _ := protowire.ConsumeTag(b[end:])
		if number <= previous || number > lastField || kind != protowire.VarintType && kind != protowire.BytesType {
			break
		}
		_, _, size := protowire.ConsumeField(b[end:])
		if size < 0 {
			return nil, nil
		}
		previous, end = number, end+size
	}
	return b[:start], b[start:end]
}

// holdsRecord finds a piece of another page in a value.
func holdsRecord(value []byte) bool {
	at, _, _ := nextRecord(value)
	return at >= 0
}

// carve visits the runs of records in the pages that no trusted tree leads to. Such a run is a leaf that has lost its
// parent or its first page, or is an old version of a leaf.
func (db *Database) carve(ctx context.Context, visit func([]record)) error {
	taken := make([]bool, db.image.Pages()+1)
	for _, c := range db.Commits {
		for _, n := range c.nodes {
			for i := uint64(0); c.trusts(n) && i < n.leaf.pages; i++ {
				taken[n.leaf.page+i] = true
			}
		}
	}
	size := db.image.PageSize
	for first := 0; first*size < len(db.image.Bytes); {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Whatever overwrites a part of a node starts with the first page of another.
		end := first + 1
		for !taken[first] && end*size < len(db.image.Bytes) && !taken[end] && !db.image.StartsNode(uint64(end)) {
			end++
		}
		if !taken[first] {
			db.carveBetween(first*size, min(end*size, len(db.image.Bytes)), visit)
		}
		first = end
	}
	return nil
}

func (db *Database) carveBetween(from, to int, visit func([]record)) {
	var run []record
	endRun := func() {
		if len(run) == 0 {
			return
		}
		// What follows a whole record is the next record, or the zeros that fill the node.
		if last := &run[len(run)-1]; !startsAsRecord(db.image.Bytes[from:to]) &&
			(!db.image.EndsNode(from) || db.endsEarly(last)) {
			last.condition = max(last.condition, suspect)
		}
		visit(run)
		run = nil
	}
	for {
		skipped, k, v := nextRecord(db.image.Bytes[from:to])
		if skipped < 0 {
			endRun()
			return
		}
		r, ok := db.readRecord(k, v)
		if skipped > 0 || !ok || len(run) > 0 && r.place().Compare(run[len(run)-1].place()) <= 0 {
			endRun()
		}
		if from += skipped + len(k) + len(v); ok {
			run = append(run, r)
		}
	}
}

// startsAsRecord is for a record whose end has been overwritten.
func startsAsRecord(b []byte) bool {
	return len(b) > revisionSize && bytes.HasPrefix(b[revisionSize:], separator)
}
