// Package wire picks fields out of protobuf messages without copying them.
// Scans of a gigabyte use it, and so do messages that have no Go type here.
package wire

import "google.golang.org/protobuf/encoding/protowire"

// Fields holds a message's fields 1 to 7 by number, which is all that its users need.
type Fields struct {
	Int   [8]uint64
	Bytes [8][]byte
}

// Parse returns the last value of each field. The slices point into msg.
func Parse(msg []byte) (Fields, error) {
	var f Fields
	for len(msg) > 0 {
		num, kind, n := protowire.ConsumeTag(msg)
		if n < 0 {
			return Fields{}, protowire.ParseError(n)
		}
		msg = msg[n:]
		wanted := int(num) < len(f.Int)
		switch {
		case wanted && kind == protowire.VarintType:
			f.Int[num], n = protowire.ConsumeVarint(msg)
		case wanted && kind == protowire.BytesType:
			f.Bytes[num], n = protowire.ConsumeBytes(msg)
		default:
			n = protowire.ConsumeFieldValue(num, kind, msg)
		}
		if n < 0 {
			return Fields{}, protowire.ParseError(n)
		}
		msg = msg[n:]
	}
	return f, nil
}
