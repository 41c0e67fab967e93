package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/requorum/requorum/manifests/internal/text"
)

// clusterSettings are those that say which cluster a member founds or joins.
var clusterSettings = []string{"initial-cluster", "initial-cluster-state", "force-new-cluster"}

// discoverySettings are those that switch discovery on. The others only tune it.
var discoverySettings = []string{"discovery", "discovery-srv", "discovery-srv-name", "discovery-token", "discovery-endpoints"}

// Rewrite returns the files that must change so that this etcd has exactly this
// initial cluster, in any order, the state "existing", no force-new-cluster and
// no discovery. It returns none when nothing needs to change.
//
// A returned file, and its directory, may not exist yet. systemd must be
// reloaded before it sees a change.
func Rewrite(s Search, e Etcd, cluster []Peer) ([]File, error) {
	if err := checkCluster(e.Name, cluster); err != nil {
		return nil, err
	}
	if e.OpenShift {
		return nil, nil
	}
	before, err := reread(s.files(), e.Service)
	if err != nil {
		return nil, err
	}
	if before.Name != e.Name || before.DataDir != e.DataDir {
		return nil, fmt.Errorf("%s now describes member %q in %s, not %q in %s; run the command again",
			e.Service.Path, before.Name, before.DataDir, e.Name, e.DataDir)
	}
	// Each edit is read back before the next, so none has to allow for another.
	d := newDraft(s, e.Service, before.Files)
	for now, edits := before, 0; ; edits++ {
		edit, err := now.nextEdit(cluster)
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot rewrite %s: %w", e.Service.Path, err)
		case edit.Path == "":
			return verified(before, now, d.files())
		case edits == maxEdits:
			return nil, fmt.Errorf("cannot rewrite %s: edits to it do not take effect; set the initial cluster by hand", edit.Path)
		case !d.mayEdit(edit.Path):
			return nil, fmt.Errorf("cannot rewrite %s: an upgrade or a reboot would undo the edit; move it to /etc", edit.Path)
		}
		d.lay(edit)
		if now, err = reread(d.fsys, e.Service); err != nil {
			return nil, fmt.Errorf("cannot rewrite %s, as the result would not be sound; set the initial cluster by hand: %w", edit.Path, err)
		}
	}
}

// nextEdit returns the zero Edit when nothing is left to do.
func (m *member) nextEdit(cluster []Peer) (text.Edit, error) {
	s := m.settings
	switch {
	case m.repair.Path != "" && s.ConfigFile == "":
		return m.repair, nil
	case m.ForceNewCluster || s.Shadowed("force-new-cluster"):
		return s.Remove("force-new-cluster")
	case m.discoverySetting() != "":
		return s.Remove(m.discoverySetting())
	case !sameCluster(s.Values["initial-cluster"], cluster) || s.Shadowed("initial-cluster"):
		return s.Set("initial-cluster", strings.Join(clusterEntries(cluster), ","))
	case m.InitialClusterState != "existing" || s.Shadowed("initial-cluster-state"):
		return s.Set("initial-cluster-state", "existing")
	}
	return text.Edit{}, s.Refusal
}

// verified returns the changed files if they change nothing but what was asked.
func verified(before, after *member, changed []File) ([]File, error) {
	want := before.Etcd
	want.InitialCluster, want.InitialClusterState, want.ForceNewCluster = after.InitialCluster, "existing", false
	if !reflect.DeepEqual(want, after.Etcd) || !maps.Equal(before.otherSettings(), after.otherSettings()) {
		return nil, fmt.Errorf("cannot rewrite %s without changing other settings too; set the initial cluster by hand", before.Service.Path)
	}
	return changed, nil
}

func (m *member) otherSettings() map[string]string {
	values := maps.Clone(m.settings.Values)
	for _, name := range slices.Concat(clusterSettings, discoverySettings) {
		delete(values, name)
	}
	return values
}

func clusterEntries(cluster []Peer) []string {
	var entries []string
	for _, peer := range cluster {
		for _, address := range peer.URLs {
			entries = append(entries, peer.Name+"="+address)
		}
	}
	return entries
}

// sameCluster compares the text itself: to etcd, a space after a comma is part of a name.
func sameCluster(setting string, cluster []Peer) bool {
	have, want := strings.Split(setting, ","), clusterEntries(cluster)
	slices.Sort(have)
	slices.Sort(want)
	return slices.Equal(have, want)
}

func checkCluster(self string, cluster []Peer) error {
	names, addresses := map[string]bool{}, map[string]bool{}
	for _, peer := range cluster {
		switch {
		case peer.Name == "" || peer.Name != strings.TrimSpace(peer.Name) || strings.ContainsAny(peer.Name, ",=") || !printable(peer.Name):
			return fmt.Errorf("%q cannot be a member's name in an initial cluster", peer.Name)
		case names[peer.Name]:
			return fmt.Errorf("the initial cluster names member %q twice", peer.Name)
		case len(peer.URLs) == 0:
			return fmt.Errorf("member %q has no peer URL", peer.Name)
		}
		names[peer.Name] = true
		for _, address := range peer.URLs {
			err := checkURL(address)
			if addresses[address] || strings.Contains(address, ",") || !printable(address) {
				err = cmp.Or(err, errors.New("a peer URL comes twice, or holds a comma or a control character"))
			}
			if err != nil {
				return fmt.Errorf("member %q: %w", peer.Name, err)
			}
			addresses[address] = true
		}
	}
	if !names[self] {
		return fmt.Errorf("the initial cluster lacks this member, %q, so etcd would refuse it", self)
	}
	return nil
}

func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}
