//go:build linux && e2e

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const gateDropIn = `[Service]
RuntimeDirectory=etcd
EnvironmentFile=-/run/etcd/cluster.env
ExecStartPre=/usr/local/bin/requorum gate wait --output-file /run/etcd/cluster.env \
  --endpoints https://cp1:2379,https://cp2:2379,https://cp3:2379 \
  --cacert ${ETCD_TRUSTED_CA_FILE} --cert ${ETCD_CERT_FILE} --key ${ETCD_KEY_FILE}
TimeoutStartSec=infinity
`

func TestGateWaitBeforeAUnit(t *testing.T) {
	c := systemdCluster(t, 3, "3.6", "env")
	c.write("cp1")
	gateTheUnit := func(host string) {
		c.installBinary(host)
		c.put(host, "/etc/systemd/system/etcd.service.d/gate.conf", []byte(gateDropIn))
		c.sh(host, "systemctl daemon-reload")
	}
	startAndWait := func(host string) {
		c.restartEtcd(host)
		c.await("gate wait to block", "on", host, "sh", "-c", "journalctl -q -u etcd | grep -q 'the gate is free'")
		c.sh(host, "! pidof etcd")
	}

	c.chapter("a member with data starts at once", func() {
		gateTheUnit("cp3")
		c.sh("cp3", "systemctl restart etcd")
		c.awaitHealthy(c.members...)
	})

	c.chapter("a wiped member waits until it is replaced", func() {
		c.rig("wipe", "cp3")
		startAndWait("cp3")
		c.requorum("member", "replace", "cp3", "--no-start", "--host", "cp1", "--yes").exits(exitOK)
		c.checkWhole()
	})

	c.chapter("a new host joins, under a name that needs quoting", func() {
		const name = `it's"$4"\%H` + "`"
		c.rig("add", "cp4")
		c.copyMember("cp2", "cp4")
		c.put("cp4", "/etc/etcd.env", fmt.Appendf(nil, "%s\nETCD_NAME=%s\n", c.sh("cp4", "cat /etc/etcd.env"), strings.ReplaceAll(name, `\`, `\\`)))
		gateTheUnit("cp4")
		startAndWait("cp4")
		c.requorum("member", "add", name, "--no-start", "--peer-url", "https://"+address("cp4")+":2380", "--host", "cp1", "--yes").exits(exitOK)
		if got, want := c.memberNames("cp4"), append(slices.Clone(c.members), name); !slices.Equal(got, want) {
			c.Fatalf("the voters are %q, want %q", got, want)
		}
		c.checkKeys("cp4")
	})
}

func (c *cluster) installBinary(host string) {
	c.Helper()
	c.put(host, "/usr/local/bin/requorum", c.read(binary))
	c.sh(host, "chmod 755 /usr/local/bin/requorum")
}

// copyMember configures a blank host as a template would: with a certificate of its own, and a model's stale initial cluster.
func (c *cluster) copyMember(model, host string) {
	c.Helper()
	output, err := exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN="+host,
		"-CA", c.path("ca.crt"), "-CAkey", c.path("ca.key"), "-keyout", c.path(host+".key"), "-out", c.path(host+".crt"),
		"-addext", "subjectAltName=IP:"+address(host), "-addext", "basicConstraints=CA:FALSE").CombinedOutput()
	if err != nil {
		c.Fatalf("openssl: %v\n%s", err, output)
	}
	for _, file := range []string{"ca.crt", host + ".crt", host + ".key"} {
		c.put(host, "/etc/ssl/etcd/"+file, c.read(c.path(file)))
	}
	rename := strings.NewReplacer(model, host, address(model), address(host))
	for _, file := range []string{"/etc/etcd.env", "/etc/systemd/system/etcd.service"} {
		c.put(host, file, []byte(rename.Replace(c.sh(model, "cat "+file))+"\n"))
	}
	c.sh(host, "chmod -R a+rX /etc/ssl/etcd")
}

// prepareJoinerPod gives cp2 what a pod would have: a service account that may read one ConfigMap.
// It returns the function that runs "gate wait" there, and gives the file's values as a shell reads them.
func (c *cluster) prepareJoinerPod() (wait func(name string) string) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	c.kubectl("cp1", "create", "serviceaccount", "joiner")
	c.kubectl("cp1", "create", "role", "joiner", "--verb=get", "--resource=configmaps", "--resource-name=member-config")
	c.kubectl("cp1", "create", "rolebinding", "joiner", "--role=joiner", "--serviceaccount=kube-system:joiner")
	c.put("cp2", account+"token", []byte(c.kubectl("cp1", "create", "token", "joiner")))
	c.sh("cp2", "cp /etc/kubernetes/pki/ca.crt "+account)
	c.installBinary("cp2")
	return func(name string) string {
		return c.sh("cp2", fmt.Sprintf(`KUBERNETES_SERVICE_HOST=%s KUBERNETES_SERVICE_PORT=6443 ETCD_NAME=%s ETCD_DATA_DIR=/root/none \
			/usr/local/bin/requorum gate wait --namespace kube-system --output-file /root/joiner.env --timeout 3m >&2
			. /root/joiner.env; echo "$ETCD_INITIAL_CLUSTER_STATE $ETCD_INITIAL_CLUSTER $ETCD_ENDPOINTS"`, address("cp1"), name))
	}
}

// checkGateInConfigMap follows a recovery, and leaves a join unfinished.
func (c *cluster) checkGateInConfigMap() {
	const annotation = "etcd.operator.openshift.io/scale"
	read := func() (data, annotations map[string]string) {
		object := decode[struct {
			Data     map[string]string
			Metadata struct{ Annotations map[string]string }
		}](c, c.kubectl("cp1", "get", "configmap", "member-config", "-o=json"))
		return object.Data, object.Metadata.Annotations
	}
	if data, annotations := read(); data["turn"]+annotations[annotation] != "" {
		c.Fatalf("the recovery left its turn: %v %v", data, annotations)
	}
	wait := c.prepareJoinerPod()

	c.kubectl("cp1", "annotate", "--overwrite", "configmap", "member-config", "other=kept",
		annotation+`={"metadata":{"name":"cp5"},"members":[{"name":"cp1","peerURLs":["https://cp1:2380"]}],"podFQDN":"cp5"}`)
	c.kubectl("cp1", "patch", "configmap", "member-config", `--patch={"data":{"other":"kept"}}`)
	if got, want := wait("cp5"), "existing cp1=https://cp1:2380,cp5=https://cp5:2380 https://cp1:2379"; got != want {
		c.Fatalf("the annotation gave %q, want %q", got, want)
	}

	peerURL := "https://" + address("cp4") + ":12380"
	c.start("member", "add", "cp4", "--no-start", "--peer-url", peerURL, "--host", "cp1", "--yes")
	got := wait("cp4")
	c.must(mustHold(got, ",cp4="+peerURL+" "))
	for _, host := range c.members {
		c.must(mustHold(got, host+"=https://"+address(host)+":2380"))
	}
	data, annotations := read()
	c.must(mustHold(annotations[annotation], `"name":"cp4"`))
	if data["other"] != "kept" || annotations["other"] != "kept" {
		c.Errorf("another writer's keys are gone: %v %v", data, annotations)
	}
}
