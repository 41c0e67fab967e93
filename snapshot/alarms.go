package snapshot

import (
	"cmp"
	"maps"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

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
