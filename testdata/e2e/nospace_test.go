//go:build linux && e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// fillQuota writes so many live megabytes, and then old revisions until etcd raises its NOSPACE alarm.
func (c *cluster) fillQuota(liveMegabytes int) {
	c.Helper()
	value, client := strings.Repeat("x", 1e6), c.client("cp1")
	// Small values leave few free pages behind, which would count against the quota too.
	for i := range liveMegabytes * 10 {
		c.set(fmt.Sprint("live/", i), value[:1e5])
	}
	var err error
	for err == nil {
		_, err = client.Put(c.Context(), keyPrefix+"filler", value)
	}
	if !errors.Is(err, rpctypes.ErrNoSpace) {
		c.Fatal(err)
	}
}

func (c *cluster) curesNoSpace() {
	c.requorum("manifests", "rollout", "--host", "cp1", "--yes", "--set", "quota-backend-bytes=40000000").exits(exitOK)
	c.write("cp1")
	id := c.endpointStatus("cp1").Header.ClusterID

	c.chapter("from old revisions", func() {
		c.fillQuota(0)
		running := c.list("pidof etcd", c.members...)
		c.recover("cp1").recovered()
		running.checkUnchanged()
	})

	c.chapter("from live data", func() {
		c.fillQuota(28)
		c.recover("cp1").mentions("live keys alone", keyPrefix+"live/").recovered()
		for i := range 10 {
			c.set(fmt.Sprint("more/", i), strings.Repeat("x", 1e6))
		}
	})
	if now := c.endpointStatus("cp1").Header.ClusterID; now != id {
		c.Errorf("the cluster's ID was %x, and is %x", id, now)
	}
}

func TestNoSpaceOnSystemd(t *testing.T) { systemdCluster(t, 3, "3.4", "flags").curesNoSpace() }

func TestNoSpaceOnKubeadm(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.curesNoSpace()
}
