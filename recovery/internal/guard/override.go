package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/openshift"
)

// NonHA reads OpenShift's override as its operator does. It is false on any other cluster.
func NonHA(ctx context.Context, kube *clients.Kube) (bool, error) {
	written, err := openshift.Override(ctx, kube)
	if errors.Is(err, clients.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	value := string(written)
	var text string
	if value == "null" || json.Unmarshal([]byte(value), &text) != nil {
		return value == "true", nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("the override %s of etcd/cluster is %q; set it to true or false", openshift.OverrideKey, text)
	}
	return on, nil
}
