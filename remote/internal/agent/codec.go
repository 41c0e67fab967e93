package agent

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// snugCodec decodes from a buffer that fits. A piece of a snapshot is just over 32 KiB,
// for which gRPC's own codec takes a megabyte and clears all of it.
type snugCodec struct{ encoding.CodecV2 }

var snugBuffers = mem.NewTieredBufferPool(4<<10, 36<<10)

func newSnugCodec() snugCodec { return snugCodec{encoding.GetCodecV2(proto.Name)} }

// Unmarshal implements encoding.CodecV2.
func (c snugCodec) Unmarshal(data mem.BufferSlice, message any) error {
	if page, ok := message.(*page); ok {
		return page.decode(data)
	}
	whole := data.MaterializeToBuffer(snugBuffers)
	defer whole.Free()
	return c.CodecV2.Unmarshal(mem.BufferSlice{whole}, message)
}
