package endpoints

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/survey"
)

// readiness tells whether an API server is ready.
type readiness struct {
	session *survey.Session
	server  Server
	client  http.Client
	// since is etcd's revision when the server was first seen to answer, after it last did not.
	since int64
}

// Ready returns a check to be polled, which passes when the server is ready.
func Ready(session *survey.Session, server Server) func(context.Context) error {
	r := &readiness{session: session, server: server, client: http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return session.Host(server.Host).Dial(ctx, address)
			},
			// The request carries no secret, and does not leave the server's own host.
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
			DisableKeepAlives: true,
		},
	}}
	return r.check
}

func (r *readiness) check(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+r.server.Config.Address+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := r.client.Do(request)
	if err != nil {
		r.since = 0
		return err
	}
	response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return r.checkWithoutReadyz(ctx)
	}
	return fmt.Errorf("its /readyz says %s", response.Status)
}

// checkWithoutReadyz is for a server that turns anonymous requests away. It renews its lease only once it is ready.
func (r *readiness) checkWithoutReadyz(ctx context.Context) error {
	for _, kube := range r.session.Kubes(r.server.Host) {
		if _, err := kube.LeaseRevision(ctx, string(manifests.Scheduler)); err == nil {
			return nil
		}
	}
	etcd, _, err := r.session.Serving(ctx, nil)
	if err == nil && r.since == 0 {
		r.since, err = etcd.Read(ctx)
	}
	if err != nil {
		return err
	}
	leases, err := readLeases(ctx, etcd, leaseDir(r.server.Config.EtcdPrefix))
	if err != nil {
		return err
	}
	resolved, err := r.session.Host(r.server.Host).Resolve(ctx, nil)
	if err != nil || slices.ContainsFunc(leases, func(l lease) bool { return l.revision > r.since && slices.Contains(resolved.Own, l.address) }) {
		return err
	}
	return errors.New("it refuses anonymous requests, no kubeconfig works, and it has not renewed its lease in etcd; try --kubeconfig")
}
