package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/guard"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/wait"
)

var errNoKubeconfig = errors.New("no administrator's kubeconfig was found on the hosts; give one with --kubeconfig")

// apiServers names the voters whose hosts run one. With none, "" stands for the server in --kubeconfig.
func (a *applier) apiServers() []string {
	names := a.run.Names(func(h journal.Host) bool {
		return a.votes(h) && a.host(h.Name) != nil && a.member(h.Name).APIServer() != nil
	})
	if len(names) == 0 {
		return []string{""}
	}
	return names
}

// etcdPrefix is what Kubernetes' keys start with.
func (a *applier) etcdPrefix() string {
	for _, m := range a.session.Cluster.Members {
		if api := m.APIServer(); api != nil && api.EtcdPrefix != "" {
			return api.EtcdPrefix
		}
	}
	return "/registry"
}

// awaitKube waits until something works on a host's API server, with any of the kubeconfigs at hand.
func (a *applier) awaitKube(ctx context.Context, name, what string, until func(context.Context, *clients.Kube) error) error {
	var m *facts.Member
	var hosts []string
	w := wait.Condition{For: what}
	if name != "" {
		m, hosts = a.member(name), []string{name}
	}
	kubes := a.session.Kubes(m)
	if len(kubes) == 0 {
		return errNoKubeconfig
	}
	w.Until = func(ctx context.Context) (first error) {
		for _, kube := range kubes {
			err := kube.Expect(ctx, a.run.KubernetesUID)
			if err == nil {
				return until(ctx, kube)
			}
			first = cmp.Or(first, err)
		}
		return first
	}
	return a.await(ctx, w, string(manifests.APIServer), hosts...)
}

func (a *applier) guardDown(ctx context.Context, _ journal.Step) error {
	var namespace string
	err := a.awaitEtcd(ctx, a.anchor(), "etcd to say whether there is a guard", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		namespace, err = guard.Find(ctx, etcd, a.etcdPrefix())
		return err
	})
	if err != nil || namespace == "" {
		return err
	}
	if a.run.Guard == nil {
		err := a.awaitKube(ctx, a.apiServers()[0], "the API server", func(ctx context.Context, kube *clients.Kube) error {
			replicas, err := kube.Replicas(ctx, namespace, guard.Name)
			if err == nil {
				a.run.Guard = &journal.Guard{Namespace: namespace, Replicas: replicas}
			}
			return err
		})
		// A resumed run must not take the one that we are about to set for the original.
		if err = cmp.Or(err, a.save(ctx)); err != nil {
			return err
		}
	}
	return a.scaleGuard(ctx, min(1, a.run.Guard.Replicas))
}

// guardUp gives a cluster that is short of members one guard for each, and leaves the original to a later run.
func (a *applier) guardUp(ctx context.Context, _ journal.Step) error {
	if a.run.Guard == nil {
		return nil
	}
	replicas, short := a.run.Guard.Replicas, len(a.run.Names(journal.Host.Missing)) > 0
	if short {
		replicas = min(replicas, len(a.run.Names(journal.Host.Member)))
	}
	err := a.scaleGuard(ctx, replicas)
	a.run.Guard.Restored = err == nil && !short
	return err
}

func (a *applier) scaleGuard(ctx context.Context, replicas int) error {
	return a.awaitKube(ctx, a.apiServers()[0], "the API server to scale the guard", func(ctx context.Context, kube *clients.Kube) error {
		return kube.Scale(ctx, a.run.Guard.Namespace, guard.Name, replicas)
	})
}

// checkAPIServer writes through one API server, and looks for the write in this etcd.
func (a *applier) checkAPIServer(ctx context.Context, name string) (string, error) {
	etcd, err := a.etcd(a.anchor())
	if err != nil {
		return "", err
	}
	marker := fmt.Sprintf("requorum-%s-%d", a.run.ID, slices.Index(a.apiServers(), name))
	key := path.Join(a.etcdPrefix(), "configmaps", clients.SystemNamespace, marker)
	return "it took a write, which reached this etcd", a.awaitKube(ctx, name, "the API server "+on(name)+" to take a write", func(ctx context.Context, kube *clients.Kube) error {
		if err := errors.Join(kube.DeleteMarker(ctx, marker), kube.CreateMarker(ctx, marker)); err != nil {
			return err
		}
		found, err := etcd.Has(ctx, key)
		if err = errors.Join(err, kube.DeleteMarker(ctx, marker)); err == nil && !found {
			return wait.Final(fmt.Errorf("it took a write that did not reach this etcd at %s; check its --etcd-servers and --etcd-prefix", key))
		}
		return err
	})
}

func on(name string) string {
	if name == "" {
		return "in --kubeconfig"
	}
	return "on " + name
}

// checkControllers waits until the scheduler and the controller-manager have renewed their leases since that revision.
func (a *applier) checkControllers(ctx context.Context, since int64) (string, error) {
	var leaders []manifests.Role
	for _, role := range []manifests.Role{manifests.Scheduler, manifests.ControllerManager} {
		runsOnAVoter := len(a.run.Names(func(h journal.Host) bool {
			return a.votes(h) && a.host(h.Name) != nil && slices.ContainsFunc(a.member(h.Name).Host.Config.ControlPlane, func(c manifests.Component) bool { return c.Role == role })
		})) > 0
		if !runsOnAVoter {
			continue
		}
		var renewed int64
		err := a.awaitKube(ctx, a.apiServers()[0], string(role)+" to hold its lease", func(ctx context.Context, kube *clients.Kube) (err error) {
			if renewed, err = kube.LeaseRevision(ctx, string(role)); err == nil && renewed != 0 && renewed <= since {
				return errors.New("the lease has not been renewed")
			}
			return err
		})
		if err != nil {
			return "", err
		}
		if renewed != 0 {
			leaders = append(leaders, role)
		}
	}
	switch len(leaders) {
	case 0:
		return "", skip("no scheduler or controller-manager with a lease runs on these hosts")
	case 1:
		return string(leaders[0]) + " holds its lease", nil
	}
	return "the scheduler and the controller-manager hold their leases", nil
}
