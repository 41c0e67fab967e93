//go:build linux && soak

package e2e

import (
	"slices"
	"testing"
	"time"
)

// Five minutes put the kubelet deep into its crash back-off, and let it kill the API servers.
func TestSoakLongOutage(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.loseAllBut("cp1")
	time.Sleep(5 * time.Minute)
	c.recover("cp1").recoveredFrom("cp1")
}

func TestSoakKubeadmVersions(t *testing.T) {
	for _, version := range []string{"3.5", "3.6", "3.7"} {
		t.Run(version, func(t *testing.T) {
			c := kubeadmCluster(t, version)
			c.populate()
			c.loseAllBut("cp1")
			c.recover("cp1").recoveredFrom("cp1")
			c.reboot(c.members...)
			c.awaitHealthy(c.members...)
			c.checkVoters(c.members...)
			for _, host := range c.members {
				c.await("the API server on "+host, "kubectl", host, "get", "--raw=/readyz")
			}
		})
	}
}

func TestSoakEveryVersionInEveryLayout(t *testing.T) {
	for _, version := range []string{"3.4", "3.5", "3.6", "3.7"} {
		for _, layout := range []string{"env", "flags", "config", "debian", "mount", "wal"} {
			t.Run(version+"-"+layout, func(t *testing.T) {
				systemdCluster(t, 3, version, layout).recoverAndReboot("cp1")
			})
		}
	}
}

// The loopback sweep has no control plane and no guard, so this one kills the tool at every step of
// a Kubernetes plan. The steps come from the plan, so a new one is covered without being listed.
func TestSoakKubeadmKilledAtEveryStep(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.loseAllBut("cp1")
	steps := c.recover("cp1", "--dry-run").ends(exitOK, "planned").Steps
	if len(steps) == 0 {
		t.Fatal("the plan has no steps")
	}
	configuration := c.list(listConfiguration, c.members...)

	for _, step := range steps {
		c.chapter("undo from "+step.ID, func() {
			c.startRecovery("cp1").killAt("start " + step.ID)
			c.requorum("undo", "--host", "cp2", "--yes", "--json", "--accept-data-loss").ends(exitOK, "undone")
			configuration.checkUnchanged()
		})
	}

	c.chapter("resume from each", func() {
		for _, step := range steps {
			// The last kill may have come after this step was done too.
			if pending := c.recover("cp1", "--dry-run").ends(exitOK, "planned").Steps; slices.Contains(pending, step) {
				c.startRecovery("cp1").killAt("start " + step.ID)
			}
		}
		c.recover("cp3").recoveredFrom("cp1")
	})
}
