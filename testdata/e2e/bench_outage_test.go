//go:build linux && e2e && bench

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// An outage is what an outside client saw, counted from the start of the command.
type outage struct {
	firstWrite, apiWrite, threeVoters, exit time.Duration
	// steps are the times that requorum itself reported.
	steps map[string]time.Duration
}

type outages struct {
	firstWrite, apiWrite, threeVoters, afterVoters samples
	steps                                          []map[string]time.Duration
}

func (o *outages) step(name string) (s samples) {
	for _, steps := range o.steps {
		s.add(steps[name])
	}
	return s
}

func (o *outages) add(one outage) {
	o.firstWrite.add(one.firstWrite)
	o.apiWrite.add(one.apiWrite)
	o.threeVoters.add(one.threeVoters)
	o.afterVoters.add(one.exit - one.threeVoters)
	o.steps = append(o.steps, one.steps)
}

// timeRecovery runs a command on the bastion, and requires it to bring back every member and every key.
func (c *cluster) timeRecovery(command ...string) (o outage) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 2*patience)
	defer cancel()
	var members []*clientv3.Client
	for _, host := range c.members {
		members = append(members, c.client(host))
		defer members[len(members)-1].Close()
	}
	r := c.launch(command...)
	began := c.lastRun
	// when returns the time at which attempt first succeeds.
	when := func(attempt func(context.Context) error) (time.Duration, error) {
		for {
			limited, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), time.Second)
			err := attempt(limited)
			if cancel(); err == nil || ctx.Err() != nil {
				return time.Since(began), err
			}
			time.Sleep(25 * time.Millisecond)
		}
	}
	var watchers errgroup.Group
	watchers.Go(func() (err error) {
		o.firstWrite, err = when(func(ctx context.Context) error {
			// The client library would sleep between retries of its own.
			_, err := etcdserverpb.NewKVClient(members[0].ActiveConnection()).Put(ctx, &etcdserverpb.PutRequest{Key: []byte(keyPrefix + "probe")})
			return err
		})
		if err == nil && c.layout == "kubeadm" {
			watchers.Go(func() (err error) {
				write, err := c.apiWriter("cp1")
				if err == nil {
					o.apiWrite, err = when(write)
				}
				return err
			})
		}
		if err == nil {
			o.threeVoters, err = when(func(ctx context.Context) error { return allVoteAndServe(ctx, members) })
		}
		return err
	})
	r.exits(exitOK)
	o.exit = time.Since(began)
	c.must(watchers.Wait())
	c.Logf("%s: %+v\n%s", r.label, o, &r.timed)
	o.steps = stepTimes(r.timed.String())
	for _, host := range c.members {
		c.checkAcknowledged(host)
	}
	return o
}

func allVoteAndServe(ctx context.Context, members []*clientv3.Client) error {
	list, err := members[0].MemberList(ctx)
	if err != nil {
		return err
	}
	if len(list.Members) < len(members) || slices.ContainsFunc(list.Members, (*etcdserverpb.Member).GetIsLearner) {
		return errors.New("not all of them vote")
	}
	for _, member := range members {
		if _, err := member.Get(ctx, keyPrefix+"probe"); err != nil {
			return err
		}
	}
	return nil
}

// apiWriter returns a function that creates a ConfigMap through a host's API server.
func (c *cluster) apiWriter(host string) (func(context.Context) error, error) {
	server := "https://" + address(host) + ":6443"
	config, err := clientcmd.BuildConfigFromFlags(server, c.path("admin.conf"))
	if err != nil {
		return nil, err
	}
	config.Dial = func(ctx context.Context, _, target string) (net.Conn, error) { return c.dial(ctx, target) }
	client, err := rest.HTTPClientFor(config)
	return func(ctx context.Context) error {
		body := strings.NewReader(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"generateName":"bench-"}}`)
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, server+"/api/v1/namespaces/default/configmaps", body)
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		if response.Body.Close(); response.StatusCode != http.StatusCreated {
			return fmt.Errorf("the API server said %s", response.Status)
		}
		return nil
	}, err
}
