package snapshot

import (
	"context"
	"errors"
	"io"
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
	Kubernetes *Objects `json:"kubernetes,omitempty"`
	// EncryptionKeys are those that an API server needs, such as "aescbc:key1".
	EncryptionKeys []string `json:"encryptionKeys"`
	Warnings       []string `json:"warnings,omitempty"`
}

// Objects counts Kubernetes objects.
type Objects struct {
	Total int64 `json:"total"`
	// ByResource has names such as "pods" and "widgets.example.com".
	ByResource map[string]int64 `json:"byResource"`
	// ByNamespace leaves out the ClusterScoped objects.
	ByNamespace   map[string]int64 `json:"byNamespace"`
	ClusterScoped int64            `json:"clusterScoped"`
}

// Listing is the live keys of a backup, a disk or a server, without their
// values. The zero value is empty and ready to use.
type Listing struct {
	// Revision is the one at which the keys were listed.
	Revision int64
}

// Change is what became of a key.
type Change string

// The changes from one Listing to another.
const (
	Added   Change = "added"
	Changed Change = "changed"
	Deleted Change = "deleted"
)

// Counts are numbers of keys.
type Counts struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
}

// Difference is what turns one Listing into another.
type Difference struct {
	Counts
	// Resources is in order of name. Keys that are no Kubernetes objects count
	// under the empty name.
	Resources []ResourceDifference `json:"resources"`
	// Keys is in order of key.
	Keys []KeyDifference `json:"keys,omitempty"`
}

// ResourceDifference counts the differences in one Kubernetes resource.
type ResourceDifference struct {
	Resource string `json:"resource"`
	Counts
}

// KeyDifference is one key that differs.
type KeyDifference struct {
	Key    string `json:"key"`
	Change Change `json:"change"`
	// Resource, Namespace and Name are set for a Kubernetes object.
	Resource  string `json:"resource,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// The mod revision is zero on the side that lacks the key.
	OldRevision int64 `json:"oldRevision,omitempty"`
	NewRevision int64 `json:"newRevision,omitempty"`
}

// DefaultBump is how far RestoreMember moves the revision unless told otherwise.
const DefaultBump = 1_000_000_000

// MemberTarget is one member of a new cluster. Its fields are the flags of
// etcdutl snapshot restore.
type MemberTarget struct {
	// Name is "default" if empty.
	Name string
	// DataDir is Name + ".etcd" if empty. It may exist, if it is empty.
	DataDir string
	// WALDir is DataDir/member/wal if empty.
	WALDir string
	// PeerURLs is http://localhost:2380 if empty.
	PeerURLs []string
	// InitialCluster is "name=URL,...", or empty for this member alone.
	InitialCluster string
	// Token is "etcd-cluster" if empty.
	Token string
	// Bump is added to the revision, which is then marked compacted. Nil means
	// DefaultBump. Zero does neither, and keeps the history of every key.
	Bump *int64
}

var errPending = errors.New("not implemented yet")

// ExamineFile reads a snapshot file as Examine reads a disk.
func ExamineFile(ctx context.Context, path string) (Disk, error) { return Disk{}, errPending }

// CheckSourceLogin is CheckLogin for any source.
func CheckSourceLogin(ctx context.Context, src Source, user, password string) error {
	return errPending
}

// Inspect reads and checks all of src.
func Inspect(ctx context.Context, src Source) (Summary, error) { return Summary{}, errPending }

// List reads and checks all of src.
func List(ctx context.Context, src Source) (*Listing, error) { return nil, errPending }

// Values returns the values of those keys that are live in src.
func Values(ctx context.Context, src Source, keys []string) (map[string][]byte, error) {
	return nil, errPending
}

// Add lists a key, unless it is reserved.
func (l *Listing) Add(key, value []byte, modRevision int64) {}

// Len returns the number of keys.
func (l *Listing) Len() int { return 0 }

// WriteTo writes l for ReadListing.
func (l *Listing) WriteTo(w io.Writer) (int64, error) { return 0, errPending }

// ReadListing reads what WriteTo wrote.
func ReadListing(r io.Reader) (*Listing, error) { return nil, errPending }

// Diff returns what turns a into b.
func Diff(a, b *Listing) Difference { return Difference{} }

// RestoreMember does the job of etcdutl snapshot restore.
func RestoreMember(ctx context.Context, src Source, dst MemberTarget) (Restored, error) {
	return Restored{}, errPending
}
