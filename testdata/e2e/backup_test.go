//go:build linux && e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"filippo.io/age"
	"github.com/requorum/requorum/testdata/s3test"
)

func TestBackupsOnKubeadm(t *testing.T) {
	c := kubeadmCluster(t, "3.6")
	c.populate()
	c.kubectl("cp1", "create", "configmap", "deleted-later", "--from-literal=state=saved")
	c.write("cp1")
	store := t.TempDir()
	c.requorum("snapshot", "save", store, "--host", "cp1", "--compress").exits(exitOK)
	saved, savedWrites := c.objects(), maps.Clone(c.acknowledged)
	moveOn := func() {
		c.kubectl("cp1", "delete", "configmap", "deleted-later")
		c.kubectl("cp1", "create", "configmap", "made-later")
		c.write("cp1")
	}
	checkSavedState := func(r *run) {
		c.acknowledged = maps.Clone(savedWrites)
		r.recovered()
		if got := c.objects(); got != saved {
			c.Errorf("the objects are\n%s\nand the saved ones were\n%s", got, saved)
		}
	}

	c.chapter("a backup brings back a cluster that lost every disk", func() {
		moveOn()
		for _, host := range c.members {
			c.sh(host, "pkill -STOP -x etcd") // so that none is refilled by another
		}
		c.each("wipe", c.members...)
		checkSavedState(c.recover("cp1", "--from", store))
	})

	moveOn()
	later, laterWrites := c.objects(), maps.Clone(c.acknowledged)
	c.chapter("a rollback names what it loses", func() {
		c.recover("cp1", "--from", store).refused("--accept-data-loss", "lost: configmaps kube-system/made-later", "returns: configmaps kube-system/deleted-later")
		checkSavedState(c.recover("cp1", "--from", store, "--accept-data-loss"))
	})

	c.chapter("undo brings that back", func() {
		c.requorum("undo", "--host", "cp1", "--yes", "--accept-data-loss").exits(exitOK)
		c.awaitHealthy(c.members...)
		c.await("the API server", "kubectl", "cp1", "get", "--raw=/readyz")
		c.acknowledged = laterWrites
		c.checkVoters(c.members...)
		if got := c.objects(); got != later {
			c.Errorf("the objects are\n%s\nand before the rollback they were\n%s", got, later)
		}
	})
}

// objects lists the test's own ConfigMaps, each with its identity and data.
func (c *cluster) objects() string {
	c.Helper()
	return c.kubectl("cp1", "get", "configmap", "earlier", "deleted-later", "made-later", "--ignore-not-found",
		`-o=jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.data}{"\n"}{end}`)
}

func TestBundleInS3RestoresBlankHosts(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.write("cp1")
	server := s3test.Start(t, "env", "RIG_NAME="+c.name, rigScript, "bastion")
	withS3 := func(args ...string) *run {
		return c.launch(slices.Concat([]string{"env"}, server.Env(), []string{binary}, args, []string{"--host", "cp1"})...).wait()
	}
	key := func(name string) (file, recipient string) {
		identity, err := age.GenerateX25519Identity()
		c.must(err)
		file = filepath.Join(t.TempDir(), name)
		c.must(os.WriteFile(file, fmt.Appendln(nil, identity), 0o600))
		return file, identity.Recipient().String()
	}
	right, recipient := key("right")
	wrong, _ := key("wrong")
	store := "s3://" + s3test.Bucket + "/etcd"
	withS3("snapshot", "save", store, "--bundle", "--age-recipient", recipient).exits(exitOK)

	c.blank(c.members...)
	blank := c.list(listFiles, c.members...)
	withS3("recover", "--from", store, "--age-identity", wrong, "--yes", "--json").ends(exitUsage, "refused")
	blank.checkUnchanged()

	withS3("recover", "--from", store, "--age-identity", right, "--yes", "--json").recovered()
	c.reboot(c.members...)
	c.awaitHealthy(c.members...)
	c.checkWhole()
}
