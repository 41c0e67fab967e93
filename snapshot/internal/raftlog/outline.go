package raftlog

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/requorum/requorum/snapshot/internal/wire"
)

// Outline is what Mutations would say of an entry, read in place. Decoding
// copies every value, which is most of the time that a whole log takes.
type Outline struct {
	// ID is the request's.
	ID uint64
	// Puts holds keys and values, and Deletes the two ends of ranges. They point into the entry.
	Puts, Deletes [][2][]byte
}

// The numbers of fields in etcd's InternalRaftRequest, TxnRequest and RequestOp.
const (
	requestID, requestPut, requestHeader = 1, 4, 100
	txnSuccess, txnFailure               = 2, 3
	opRange, opPut                       = 1, 2
	// maxNesting is for an outline only. A deeper transaction is decoded.
	maxNesting = 16
)

// Read reports whether e is a put, a delete or a transaction, encoded as etcd does it. Any other needs Command.
func (o *Outline) Read(e Entry) bool {
	*o = Outline{Puts: o.Puts[:0], Deletes: o.Deletes[:0]}
	headers, operations := 0, 0
	return e.kind == uint64(raftpb.EntryNormal) && eachField(e.Data, func(number protowire.Number, body []byte) bool {
		if number != requestHeader {
			operations++
			return o.operation(number-requestPut, body, 0)
		}
		headers++
		header, err := wire.Parse(body)
		o.ID = header.Int[requestID]
		return err == nil
	}) && headers == 1 && operations == 1
}

// Describe is Read for a request that has been decoded, or is nil.
func (o *Outline) Describe(r *pb.InternalRaftRequest) {
	*o = Outline{}
	puts, deletes := Mutations(r)
	for _, put := range puts {
		o.Puts = append(o.Puts, [2][]byte{put.Key, put.Value})
	}
	for _, deletion := range deletes {
		o.Deletes = append(o.Deletes, [2][]byte{deletion.Key, deletion.RangeEnd})
	}
}

// operation takes a put, a delete or a transaction, which are numbered in that order wherever they appear.
func (o *Outline) operation(kind protowire.Number, body []byte, depth int) bool {
	const put, deletion, transaction = 0, 1, 2
	if kind == transaction {
		return depth < maxNesting && eachField(body, func(number protowire.Number, op []byte) bool {
			return number != txnSuccess && number != txnFailure || o.branch(op, depth+1)
		})
	}
	f, err := wire.Parse(body)
	switch pair := [2][]byte{f.Bytes[1], f.Bytes[2]}; kind {
	case put:
		o.Puts = append(o.Puts, pair)
	case deletion:
		o.Deletes = append(o.Deletes, pair)
	default:
		return false
	}
	return err == nil
}

func (o *Outline) branch(op []byte, depth int) bool {
	choices := 0
	return eachField(op, func(number protowire.Number, body []byte) bool {
		choices++
		return number == opRange || o.operation(number-opPut, body, depth)
	}) && choices == 1
}

// eachField reports whether every field is a nested message that visit accepts.
func eachField(message []byte, visit func(protowire.Number, []byte) bool) bool {
	for len(message) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 || kind != protowire.BytesType {
			return false
		}
		body, size := protowire.ConsumeBytes(message[tagSize:])
		if size < 0 || !visit(number, body) {
			return false
		}
		message = message[tagSize+size:]
	}
	return true
}
