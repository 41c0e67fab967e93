// Package openshift tells OpenShift's etcd operator what a recovery needs of it, through its Etcd resource.
package openshift

import (
	"context"
	"encoding/json"

	"github.com/requorum/requorum/recovery/internal/clients"
)

// Namespace holds etcd's pods, and what the operator keeps for them.
const Namespace = "openshift-etcd"

// OverrideKey lets the operator roll out manifests while the cluster could not lose a member.
const OverrideKey = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"

// OperatorConfig is the Etcd resource.
var OperatorConfig = clients.Ref{Group: "operator.openshift.io", Version: "v1", Resource: "etcds", Name: "cluster"}

type spec struct {
	ManagementState string                     `json:"managementState,omitempty"`
	Reason          string                     `json:"forceRedeploymentReason,omitempty"`
	Overrides       map[string]json.RawMessage `json:"unsupportedConfigOverrides,omitempty"`
}

type resource struct {
	Spec   spec   `json:"spec"`
	Status status `json:"status,omitzero"`
}

// Override returns the override's value as it is written, or nil when it is not there.
func Override(ctx context.Context, kube *clients.Kube) (json.RawMessage, error) {
	found, err := clients.Get[resource](ctx, kube, OperatorConfig)
	return found.Spec.Overrides[OverrideKey], err
}

// SetOverride writes that one key, and leaves the other overrides alone. An empty value removes it.
func SetOverride(ctx context.Context, kube *clients.Kube, value json.RawMessage) error {
	if len(value) == 0 {
		value = json.RawMessage("null")
	}
	return clients.Merge(ctx, kube, OperatorConfig, resource{Spec: spec{Overrides: map[string]json.RawMessage{OverrideKey: value}}})
}
