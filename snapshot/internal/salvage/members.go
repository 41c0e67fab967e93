package salvage

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/fileio"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// storedMember is a member as etcd writes it, whole or in part.
type storedMember struct {
	ID         uint64   `json:"id"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`
	IsPromote  bool     `json:"isPromote"`
}

func (m storedMember) member() Member {
	return Member{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs, Learner: m.IsLearner}
}

type membership struct {
	current map[uint64]Member
	removed map[uint64]bool
}

func newMembership() membership { return membership{map[uint64]Member{}, map[uint64]bool{}} }

func (ms membership) clone() membership {
	return membership{maps.Clone(ms.current), maps.Clone(ms.removed)}
}

func (ms membership) list() []Member {
	return slices.SortedFunc(maps.Values(ms.current), func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
}

// apply follows an entry. The WAL also holds the changes that etcd refused, so apply repeats etcd's checks. admitted is
// a later member list, from the database.
func (ms membership) apply(c raftlog.Command, admitted membership) {
	if set := c.Request.GetClusterMemberAttrSet(); set != nil {
		ms.publish(set.GetMember_ID(), set.GetMemberAttributes().GetName(), set.GetMemberAttributes().GetClientUrls())
	}
	var stored storedMember
	if c.V2 != nil {
		id, isMember := memberIDIn(strings.TrimSuffix(c.V2.Path, "/attributes"), "/0/members/")
		if isMember && json.Unmarshal([]byte(c.V2.Value), &stored) == nil {
			ms.publish(id, stored.Name, stored.ClientURLs)
		}
	}
	if c.ConfChange == nil {
		return
	}
	id, kind := c.ConfChange.GetNodeId(), c.ConfChange.GetType()
	m, exists := ms.current[id]
	if kind == raftpb.ConfChangeRemoveNode && exists {
		delete(ms.current, id)
		ms.removed[id] = true
	}
	if ms.removed[id] || json.Unmarshal(c.ConfChange.GetContext(), &stored) != nil {
		return
	}
	adding := kind == raftpb.ConfChangeAddNode || kind == raftpb.ConfChangeAddLearnerNode
	_, known := admitted.current[id]
	// One learner at a time is the limit, unless a flag raised it.
	withinLimit := !stored.IsLearner || known || admitted.removed[id] || ms.learners() != 1
	switch {
	case adding && exists && stored.IsPromote:
		m.Learner = false
	case ms.urlTaken(id, stored.PeerURLs):
		return
	case kind == raftpb.ConfChangeUpdateNode && exists:
		m.PeerURLs = stored.PeerURLs
	case adding && !exists && !stored.IsPromote && withinLimit:
		m = stored.member()
		m.ID = id
	default:
		return
	}
	ms.current[id] = m
}

func (ms membership) publish(id uint64, name string, clientURLs []string) {
	if m, ok := ms.current[id]; ok {
		m.Name, m.ClientURLs = name, clientURLs
		ms.current[id] = m
	}
}

func (ms membership) urlTaken(by uint64, urls []string) bool {
	for id, m := range ms.current {
		if id != by && slices.ContainsFunc(urls, func(u string) bool { return slices.Contains(m.PeerURLs, u) }) {
			return true
		}
	}
	return false
}

func (ms membership) learners() (n int) {
	for _, m := range ms.current {
		if m.Learner {
			n++
		}
	}
	return n
}

func memberIDIn(path, dir string) (uint64, bool) {
	name, ok := strings.CutPrefix(path, dir)
	id, err := strconv.ParseUint(name, 16, 64)
	return id, ok && err == nil
}

// knownMembership returns the member list at an index from which f.span continues. Before 3.6 etcd takes the list from
// the v2 store, and its database may disagree.
func (f *files) knownMembership() (membership, uint64, error) {
	if f.dirs.Member != "" && !atLeast(f.db.clusterVersion, 6) {
		paths, err := f.snapFiles(".snap")
		if err != nil {
			return membership{}, 0, err
		}
		for _, path := range paths {
			if ms, at, ok := readV2Membership(path); ok && at.Index <= f.commitIndex() && at.Term == f.span.Term(at.Index) {
				return ms, at.Index, nil
			}
		}
		if f.wholeLog() && f.span.Base == 0 && f.span.Last() > 0 {
			return newMembership(), 0, nil
		}
	}
	return f.db.members.clone(), f.db.applied.Index, nil
}

func readV2Membership(path string) (ms membership, at Position, ok bool) {
	root, at, ok := readV2Store(path)
	if !ok {
		return ms, at, false
	}
	ms = newMembership()
	cluster := root.Children["0"].Children
	for name, node := range cluster["members"].Children {
		var m storedMember
		for _, part := range node.Children {
			if json.Unmarshal([]byte(part.Value), &m) != nil {
				return ms, at, false
			}
		}
		if m.ID, ok = memberIDIn(name, ""); ok {
			ms.current[m.ID] = m.member()
		}
	}
	for name := range cluster["removed_members"].Children {
		if id, ok := memberIDIn(name, ""); ok {
			ms.removed[id] = true
		}
	}
	return ms, at, len(ms.current) > 0
}

const (
	alarmNoSpace = "NOSPACE"
	alarmCorrupt = "CORRUPT"
)

type alarms map[Alarm]bool

func (as alarms) apply(r *pb.AlarmRequest) {
	alarm := Alarm{r.GetMemberID(), r.GetAlarm().String()}
	switch {
	case r.GetAlarm() == pb.AlarmType_NONE:
	case r.GetAction() == pb.AlarmRequest_ACTIVATE:
		as[alarm] = true
	case r.GetAction() == pb.AlarmRequest_DEACTIVATE:
		delete(as, alarm)
	}
}

func (as alarms) list() []Alarm {
	return slices.SortedFunc(maps.Keys(as), func(a, b Alarm) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.MemberID, b.MemberID))
	})
}

// lastMembership is for a disk that cannot be used as it is. Its member list still leads to the other hosts.
func (f *files) lastMembership(ctx context.Context) membership {
	db := emptyDatabase()
	_ = fileio.GuardMmap(func() error { return f.readDamagedMembers(db) }) // a .snap file may do
	paths, _ := f.snapFiles(".snap")
	for i := 0; len(db.members.current) == 0 && i < len(paths); i++ {
		if stored, _, ok := readV2Membership(paths[i]); ok {
			db.members = stored
		}
	}
	// The list's index is unknown. Changes that the list has already come to nothing.
	for _, span := range f.log.Spans {
		_ = f.eachCommand(ctx, span, 0, func(_ raftlog.Entry, c raftlog.Command) error { // readLog has reported any error
			db.members.apply(c, db.members)
			return nil
		})
	}
	return db.members
}

func (f *files) readDamagedMembers(into *database) error {
	mapped, err := mapImage(f.mainDatabase())
	if err != nil {
		return err
	}
	defer mapped.Close()
	for _, root := range mapped.Roots() {
		mapped.Walk(root, "members", func(leaf boltfile.Leaf) {
			for _, pair := range leaf.Pairs {
				if keyspace.WellFormed("members", pair.Key, pair.Value) {
					into.take("members", pair.Key, pair.Value)
				}
			}
		})
		if len(into.members.current) > 0 {
			break
		}
	}
	return nil
}
