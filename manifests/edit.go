package manifests

import (
	"github.com/requorum/requorum/manifests/internal/pki"
	"github.com/requorum/requorum/manifests/internal/source"
)

// Rewrite returns the files that must change so that this etcd has exactly this
// initial cluster, in any order, the state "existing", no force-new-cluster and
// no discovery. It returns none when nothing needs to change.
//
// A returned file, and its directory, may not exist yet. systemd must be
// reloaded before it sees a change.
func Rewrite(s Search, e Etcd, cluster []Peer) ([]File, error) {
	return source.Rewrite(s.files(), e, cluster)
}

// ConfigChange is what an etcd's configuration should say: the initial Cluster, and settings to Set and Unset.
// Settings go by their flag's name, without dashes in front.
type ConfigChange source.ConfigChange

// Check says why Set and Unset cannot be applied to any etcd.
func (c ConfigChange) Check() error { return source.ConfigChange(c).Check() }

// RunsWith reports whether an etcd process with this command line and environment has the changed settings.
// A process that reads a config file shows none of them, so then that file is returned instead.
func (c ConfigChange) RunsWith(s Search, e Etcd, argv []string, env map[string]string) (bool, string, error) {
	return source.ConfigChange(c).RunsWith(s.files(), e, argv, env)
}

// ChangeConfig is Rewrite that also sets and unsets other settings, each in the place that is in effect.
func ChangeConfig(s Search, e Etcd, c ConfigChange) ([]File, error) {
	return source.ChangeConfig(s.files(), e, source.ConfigChange(c))
}

// RewriteEtcdServers returns the files that must change so that this API server has
// exactly these --etcd-servers, and nothing else differs. It returns none when it has them.
func RewriteEtcdServers(s Search, c Component, urls []string) ([]File, error) {
	return source.RewriteEtcdServers(s.files(), c, urls)
}

// Diff shows how these files would change an etcd's configuration, in the unified format and with secrets hidden.
func Diff(s Search, e Etcd, files []File) (string, error) { return source.Diff(s.files(), e, files) }

type (
	// Moves has the new address of each IP address that a host has lost.
	Moves = pki.Moves
	// MovedFile is a file with the new addresses in the place of the old.
	MovedFile = source.MovedFile
)

// ApplyMoves returns each file of etcd, the control plane, the kubelet and the administrator that has an old address.
func ApplyMoves(s Search, host Host, leaves Leaves, moves Moves) ([]MovedFile, error) {
	return source.ApplyMoves(s.files(), host, leaves, moves)
}
