// Package history condenses a disk to a few kilobytes, from which it can tell
// whether one disk could be an earlier state of another.
package history

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

const (
	marksPerStride = 24
	maxMarks       = 512
	maxTerms       = 128
	maxWitnesses   = 64
	maxIDs         = 256
)

// History is the evidence from one disk. Journals keep it, so its fields keep
// their names and meanings.
type History struct {
	LastTerm  uint64 `json:"lastTerm"`
	LastIndex uint64 `json:"lastIndex"`
	// Commit is the end of the entries that are certain and present.
	Commit uint64 `json:"commit"`
	Terms  []Term `json:"terms"`
	Marks  []Mark `json:"marks"`
	// Members and Removed are as of Commit.
	Members []uint64 `json:"members"`
	Removed []uint64 `json:"removed"`
	// Forced are the entries that --force-new-cluster wrote.
	Forced []Mark `json:"forced,omitempty"`
	// Clocks has the span of each member's request IDs, by their 16-bit prefix.
	Clocks map[uint16]Span `json:"clocks"`
	// Founded says that the log starts with the cluster.
	Founded bool  `json:"founded"`
	Keys    *Keys `json:"keys,omitempty"`

	run *raftlog.Run
}

// Term is the entries of one term.
type Term struct {
	Term  uint64 `json:"t"`
	First uint64 `json:"f"`
	Last  uint64 `json:"l"`
}

// Mark is one entry.
type Mark struct {
	Index uint64 `json:"i"`
	Term  uint64 `json:"t"`
	Hash  uint32 `json:"h"`
	// Unique entries carry a request ID, so no other cluster has their like.
	Unique bool `json:"u,omitempty"`
}

// Span is in Unix milliseconds, modulo 2^40. A request ID holds the time at
// which its server started, plus a millisecond for every 256 requests since.
type Span struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// New starts the history of a disk whose usable entries are run.
func New(run *raftlog.Run, lastTerm, lastIndex, commit uint64) History {
	h := History{LastTerm: lastTerm, LastIndex: lastIndex, Commit: min(commit, lastIndex), Clocks: map[uint16]Span{}, run: run}
	for i := run.Base; i <= run.Last(); i++ {
		// Where the log ends before the database, its end may have been overruled.
		if term := run.Term(i); term > 0 && run.Last() >= lastIndex {
			if n := len(h.Terms); n > 0 && h.Terms[n-1].Term == term {
				h.Terms[n-1].Last = i
			} else {
				h.Terms = append(h.Terms, Term{term, i, i})
			}
		}
	}
	if n := len(h.Terms); n > maxTerms {
		h.Terms = slices.Delete(h.Terms, maxTerms/4, n-3*maxTerms/4)
	}
	return h
}

// SeeEntry must be called for the entries of every run, in order.
func (h *History) SeeEntry(run *raftlog.Run, e raftlog.Entry, c raftlog.Command) {
	h.Founded = h.Founded || e.Index == 1
	if prefix, at := uint16(c.ID>>48), c.ID>>8&(1<<40-1); c.ID != 0 {
		if span, seen := h.Clocks[prefix]; seen {
			h.Clocks[prefix] = Span{min(span.From, at), max(span.To, at)}
		} else if len(h.Clocks) < maxIDs {
			h.Clocks[prefix] = Span{at, at}
		}
	}
	// A removal that no server proposed can only come from that flag.
	if run == h.run && c.ID == 0 && c.ConfChange.GetType() == raftpb.ConfChangeRemoveNode && len(h.Forced) < maxIDs {
		h.Forced = append(h.Forced, markOf(e, c))
	}
	if e.Index-run.Base <= marksPerStride && len(h.Marks) < maxMarks/4 || run == h.run && isLandmark(e.Index, run.Last()) {
		h.Marks = append(h.Marks, markOf(e, c))
	}
}

// isLandmark picks the last few multiples of 1, 8, 64 and so on. Two logs then
// share a mark close to the end of the shorter, however long the other is.
func isLandmark(index, last uint64) bool {
	for stride := uint64(1); index%stride == 0; stride *= 8 {
		if (last-index)/stride < marksPerStride {
			return true
		}
	}
	return false
}

func markOf(e raftlog.Entry, c raftlog.Command) Mark {
	data := e.Data
	if cc := c.ConfChange; cc != nil {
		// Each founding member encodes the first entries for itself.
		data = fmt.Appendf(nil, "%d %d %d", cc.GetId(), cc.GetType(), cc.GetNodeId())
	}
	return Mark{Index: e.Index, Term: e.Term, Hash: hash(data), Unique: c.ID != 0}
}

func hash(data []byte) uint32 {
	sum := sha256.Sum256(data)
	return binary.BigEndian.Uint32(sum[:])
}

// Keys is the start of a database's key bucket.
type Keys struct {
	Applied  uint64 `json:"applied"`
	Revision int64  `json:"revision"`
	// Nothing that a compaction at CompactedTo drops is among the witnesses, and
	// nothing that one at CompactingTo keeps is missing from them.
	CompactedTo  int64 `json:"compactedTo"`
	CompactingTo int64 `json:"compactingTo"`
	// Witnesses has every put in the database up to revision Through.
	Witnesses []Witness `json:"witnesses"`
	Through   int64     `json:"through"`
}

// Witness is one put.
type Witness struct {
	Revision int64  `json:"r"`
	Created  int64  `json:"c"`
	Key      uint32 `json:"k"`
	Value    uint32 `json:"v"`
}

// See must be called for the database's puts, oldest first.
func (k *Keys) See(kv *mvccpb.KeyValue) {
	if len(k.Witnesses) == maxWitnesses {
		k.Through = min(k.Through, kv.ModRevision-1)
		return
	}
	k.Witnesses = append(k.Witnesses, Witness{kv.ModRevision, kv.CreateRevision, hash(kv.Key), hash(kv.Value)})
}

// Encode returns h in the form that Decode reads.
func (h *History) Encode() ([]byte, error) {
	slices.Sort(h.Members)
	slices.Sort(h.Removed)
	h.Members, h.Removed = h.Members[:min(len(h.Members), maxIDs)], h.Removed[:min(len(h.Removed), maxIDs)]
	return json.Marshal(h)
}

// Decode reads what Encode wrote.
func Decode(data []byte) (*History, error) {
	h := &History{}
	return h, json.Unmarshal(data, h)
}
