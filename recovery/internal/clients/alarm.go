package clients

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Disarm clears every alarm of one kind, whichever member it names.
func (e *Etcd) Disarm(ctx context.Context, kind pb.AlarmType) error {
	maintenance := pb.NewMaintenanceClient(e.conn)
	raised, err := maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	for _, alarm := range raised.GetAlarms() {
		if err == nil && alarm.Alarm == kind {
			_, err = maintenance.Alarm(ctx, &pb.AlarmRequest{
				Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: kind,
			})
		}
	}
	return err
}

// CommitNothing adds an entry that changes nothing to the log. etcd lists its alarms through raft.
func (e *Etcd) CommitNothing(ctx context.Context) error {
	_, err := pb.NewMaintenanceClient(e.conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	return err
}
