package openshift

import (
	"context"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
)

var operatorLease = clients.Ref{
	Group: "coordination.k8s.io", Version: "v1", Resource: "leases",
	Namespace: "openshift-etcd-operator", Name: "openshift-cluster-etcd-operator-lock",
}

type lease struct {
	Spec struct {
		Renewed time.Time `json:"renewTime"`
		Seconds int       `json:"leaseDurationSeconds"`
	} `json:"spec"`
}

// Running reports whether the operator holds its lease, and has renewed it after that time.
// A skewed clock can make it wrong, so it may decide only how long to wait.
func Running(ctx context.Context, kube *clients.Kube, after time.Time) (bool, error) {
	held, err := clients.Get[lease](ctx, kube, operatorLease)
	return held.Spec.Renewed.After(after) && time.Since(held.Spec.Renewed) < time.Duration(held.Spec.Seconds)*time.Second, err
}
