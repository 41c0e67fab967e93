package salvage

// Position is a place in a raft log.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Before orders positions as raft does in an election: by term, then by index.
func (p Position) Before(o Position) bool {
	return p.Term < o.Term || p.Term == o.Term && p.Index < o.Index
}

// Member is one member of a cluster, as a disk records it.
type Member struct {
	ID         uint64   `json:"id"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	Learner    bool     `json:"learner"`
}

// Alarm is an alarm that a member has raised.
type Alarm struct {
	MemberID uint64 `json:"memberID"`
	// Kind is "NOSPACE" or "CORRUPT".
	Kind string `json:"kind"`
}

// Disk is what one member's files say.
type Disk struct {
	// Present is false when there is no member directory, or only what a wiped,
	// crash-looping member grows: an empty database and no WAL.
	Present bool `json:"present"`
	// ClusterID and MemberID come from the WAL, and are zero when unknown.
	ClusterID uint64 `json:"clusterID"`
	MemberID  uint64 `json:"memberID"`

	// Last is the last entry of the intact log, or the snapshot or consistent
	// index when no entry follows that.
	Last Position `json:"last"`
	// LogEnd is the last entry that can be read in the log, even if no database leads up to it.
	LogEnd Position `json:"logEnd,omitzero"`
	// CommitIndex is the larger of the stored commit index and AppliedIndex.
	CommitIndex uint64 `json:"commitIndex"`
	// AppliedIndex is the database's consistent index.
	AppliedIndex uint64 `json:"appliedIndex"`
	// Revision is the database's: that of its last key or its last compaction.
	Revision int64 `json:"revision"`
	// CompactedRevision is the oldest revision at which the database can be read, or 0 if it was never compacted.
	CompactedRevision int64 `json:"compactedRevision,omitempty"`
	// RevisionBound is a revision that no replay of this disk, and no client
	// that it served, can exceed.
	RevisionBound int64 `json:"revisionBound"`

	// HasData says that a key, lease, user or role was ever written, in the
	// database or only in the log.
	HasData bool `json:"hasData"`
	// Writes counts the puts, deletes, writing transactions, lease grants and
	// auth changes in the log, except those on reserved keys and leases.
	Writes int `json:"writes"`
	// WholeLog says that the log reaches back to the founding or the restore,
	// so that Writes is complete.
	WholeLog bool `json:"wholeLog"`

	// V2Keys counts the users' keys in etcd's old v2 store, which no restore carries.
	V2Keys int `json:"v2Keys,omitempty"`

	// Members is the membership at the end of the log, in order of ID.
	Members []Member `json:"members"`
	// Removed says that the disk records this member's own removal.
	Removed bool `json:"removed"`

	// ClusterVersion and StorageVersion look like "3.6". Either may be empty.
	ClusterVersion string  `json:"clusterVersion,omitempty"`
	StorageVersion string  `json:"storageVersion,omitempty"`
	Alarms         []Alarm `json:"alarms,omitempty"`
	AuthEnabled    bool    `json:"authEnabled"`
	// RootUsers have the root role.
	RootUsers []string `json:"rootUsers,omitempty"`

	DBBytes int64 `json:"dbBytes"`

	// Kubernetes says that the kube-system namespace was written.
	Kubernetes bool `json:"kubernetes,omitempty"`
	// KubernetesUID is the UID of that namespace. It is empty when the namespace is encrypted.
	KubernetesUID string `json:"kubernetesUID,omitempty"`
	// KubernetesDigest is set for an encrypted namespace: the SHA-256 of its stored value. Equal digests mean one
	// cluster. Different ones prove nothing, as a change of key rewrites the value.
	KubernetesDigest string `json:"kubernetesDigest,omitempty"`
	// KubernetesPrefix is the --etcd-prefix that the namespace was written under, such as "/registry".
	KubernetesPrefix string `json:"kubernetesPrefix,omitempty"`
	// KubeadmConfig says that the kube-system/kubeadm-config ConfigMap was written.
	KubeadmConfig bool `json:"kubeadmConfig"`

	// Damage has a sentence for each fault: the file, the place and what is
	// lost. It is empty for a sound disk.
	Damage []string `json:"damage,omitempty"`
	// Unusable says that the damage leaves nothing for Restore to salvage.
	Unusable bool `json:"unusable"`
	// Lossless says that there is Damage, and that Restore makes all of it good: no write is or may be lost.
	Lossless bool `json:"lossless,omitempty"`
	// Doubts has a sentence for each sign that writes may be missing, where the files do not prove it.
	Doubts []string `json:"doubts,omitempty"`
	// Notes are oddities that lose nothing, such as a write torn by a crash.
	Notes []string `json:"notes,omitempty"`

	Fingerprint Fingerprint `json:"fingerprint"`
}
