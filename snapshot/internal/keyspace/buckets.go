package keyspace

import (
	"bytes"
	"encoding/binary"
	"encoding/json"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"
)

// WellFormed reports whether a record of one of the small buckets is one that etcd can have written.
func WellFormed(bucket string, k, v []byte) (ok bool) {
	switch bucket {
	case "lease":
		var lease leasepb.Lease
		return proto.Unmarshal(v, &lease) == nil && len(k) == 8 && int64(binary.BigEndian.Uint64(k)) == lease.ID
	case "authUsers":
		var user authpb.User
		return proto.Unmarshal(v, &user) == nil && string(user.Name) == string(k)
	case "authRoles":
		var role authpb.Role
		return proto.Unmarshal(v, &role) == nil && string(role.Name) == string(k)
	case "alarm":
		return proto.Unmarshal(k, &pb.AlarmMember{}) == nil
	case "members":
		return json.Valid(v)
	}
	switch bucket + "/" + string(k) {
	case "meta/consistent_index", "meta/term", "auth/authRevision":
		_, ok = ParseCounter(v)
	case "meta/finishedCompactRev", "meta/scheduledCompactRev":
		_, ok = ParseRevision(v)
	case "meta/confState":
		ok = json.Valid(v)
	default:
		// No name of etcd's has a zero byte, and no version.
		ok = !bytes.Contains(k, []byte{0}) && (bucket == "auth" || !bytes.Contains(v, []byte{0}))
	}
	return ok
}
