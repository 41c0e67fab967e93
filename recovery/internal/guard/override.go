package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/requorum/requorum/recovery/internal/clients"
)

const nonHAKey = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"

var operatorConfig = clients.Ref{Group: "operator.openshift.io", Version: "v1", Resource: "etcds", Name: "cluster"}

type etcdResource struct {
	Spec struct {
		Overrides map[string]json.RawMessage `json:"unsupportedConfigOverrides"`
	} `json:"spec"`
}

// NonHA reads OpenShift's override as its operator does. It is false on any other cluster.
func NonHA(ctx context.Context, kube *clients.Kube) (bool, error) {
	resource, err := clients.Get[etcdResource](ctx, kube, operatorConfig)
	if errors.Is(err, clients.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	value := string(resource.Spec.Overrides[nonHAKey])
	var text string
	if value == "null" || json.Unmarshal([]byte(value), &text) != nil {
		return value == "true", nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%s: %s is %q; set it to true or false", operatorConfig, nonHAKey, text)
	}
	return on, nil
}
