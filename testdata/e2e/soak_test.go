//go:build linux && soak

package e2e

import (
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

// The steps come from the plan, so a new one is covered without being listed.
func TestSoakKilledAtEveryStep(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.crashAllAndKeep("cp1")
	steps := c.recover("cp1", "--dry-run").ends(exitOK, "planned").Steps
	if len(steps) == 0 {
		t.Fatal("the plan has no steps")
	}
	for _, step := range steps {
		t.Run(step.ID, func(t *testing.T) {
			c := systemdCluster(t, 3, "3.6", "env")
			c.crashAllAndKeep("cp1")
			c.startRecovery("cp1").killAt("start " + step.ID)
			c.recover("cp1").exits(exitOK) // a kill in the last step can leave nothing to do
			c.checkWhole()
		})
	}
}
