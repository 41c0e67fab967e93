package provision

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/survey"
	"github.com/requorum/requorum/remote"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/util/validation"
)

// JoinCommand prepares a locked host for "kubeadm join", and returns the command to run there.
// The node gets the name and the address in m.Needs, or else the default ones.
func JoinCommand(ctx context.Context, session *survey.Session, m *facts.Member, run string) (command []string, err error) {
	needs := m.Needs
	if needs == nil || len(needs.PeerURLs) == 0 {
		if needs, err = Assess(ctx, session, m, Options{}); err != nil {
			return nil, err
		}
	}
	if needs == nil || !needs.KubeadmJoin {
		return nil, fmt.Errorf("%s is not a blank host of a kubeadm cluster", m.Name)
	}
	err = errors.New("no control-plane host is running")
	for _, host := range (&job{session: session, member: m}).inviters() {
		if state, _ := session.Host(host).Probe(ctx, host.APIServer().Address); state != remote.PortOpen {
			continue
		}
		req := remote.JoinRequest{Run: run, Name: needs.Name, Address: facts.Hostname(needs.PeerURLs[0])}
		_, port, _ := net.SplitHostPort(host.APIServer().Address)
		req.Port, _ = strconv.Atoi(port) // the probe has dialled it
		if req.Invitation, err = session.Host(host).Invite(ctx); err != nil {
			err = fmt.Errorf("%s: %w", host.Name, err)
			continue
		}
		if command, err = session.Host(m).PrepareJoin(ctx, req); err != nil {
			err = fmt.Errorf("%s: %w", m.Name, err)
		}
		break
	}
	return command, err
}

func (j *job) inviters() []*facts.Member {
	return facts.Where(j.others(), func(m *facts.Member) bool {
		return m.Etcd().Kubeadm && m.APIServer() != nil && len(m.Host.Config.Kubeconfigs) > 0
	})
}

// checkJoin looks for what would stop "kubeadm join" on a host whose kubelet cannot run a manifest.
func (j *job) checkJoin(ctx context.Context) error {
	etcd, model := j.appraisal.Etcd, j.commission.Model.Blueprint.Host
	if !etcd.Kubeadm || !slices.ContainsFunc(model.ControlPlane, func(c manifests.Component) bool { return c.Role == manifests.APIServer }) {
		j.obstruct("etcd runs as a static pod, and this host's kubelet lacks its configuration; set it up as on the other hosts")
		return nil
	}
	j.KubeadmJoin = true
	if !j.own.HasKubeadm {
		j.obstruct("its kubelet has never joined the cluster, and it has no kubeadm; install the release that the other hosts have")
	}
	if net.ParseIP(facts.Hostname(etcd.PeerURLs[0])) == nil {
		j.obstruct("kubeadm advertises only IP addresses; give one with --address")
	}
	if validation.IsDNS1123Subdomain(etcd.Name) != nil {
		j.obstruct("kubeadm names a member after its node, which cannot be called %q; give a lower-case DNS name with --name", etcd.Name)
	}
	if j.appraisal.HasData {
		j.obstruct("kubeadm refuses a host that has etcd data; move what is in %s elsewhere", etcd.DataDir)
	}
	var able []*facts.Member
	for _, m := range j.inviters() {
		kit, err := j.session.Host(m).Kit(ctx, false)
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		if kit.HasKubeadm {
			able = append(able, m)
		}
	}
	switch {
	case len(j.inviters()) == 0:
		j.obstruct("only \"kubeadm join\" can set this host up, and no control-plane host is left to join; on one host, put back /etc/kubernetes/pki from the bundle and run \"kubeadm init\"")
	case able == nil:
		j.obstruct("a join needs a token from kubeadm, which is not on %s; install it there", strings.Join(facts.Names(j.inviters()), " or "))
	case j.lacksEndpoint(ctx, able):
		j.obstruct("the cluster has no controlPlaneEndpoint, so kubeadm joins no control-plane host to it; set one in the kubeadm-config ConfigMap")
	}
	return ctx.Err()
}

// lacksEndpoint reads etcd itself, which needs no quorum. It is false when no member can tell.
func (j *job) lacksEndpoint(ctx context.Context, members []*facts.Member) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, m := range facts.Where(members, func(m *facts.Member) bool { return m.Server.Answered }) {
		client, err := j.session.Etcd(m)
		if err != nil {
			continue
		}
		key := strings.TrimSuffix(m.APIServer().EtcdPrefix, "/") + "/configmaps/kube-system/kubeadm-config"
		answer, err := client.KV().Range(ctx, &pb.RangeRequest{Key: []byte(key), Serializable: true})
		// An encrypted one says nothing.
		if err == nil && len(answer.Kvs) > 0 && bytes.Contains(answer.Kvs[0].Value, []byte("kind: ClusterConfiguration")) {
			stored := answer.Kvs[0].Value
			return !bytes.Contains(stored, []byte("controlPlaneEndpoint: ")) || bytes.Contains(stored, []byte(`controlPlaneEndpoint: ""`))
		}
	}
	return false
}
