package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/wire"
)

// Operations that give a host what it needs to run a member. Package remote documents each.
const (
	ReadKit     wire.Op[KitRequest, Kit]           = "read-kit"
	Appraise    wire.Op[Commission, Appraisal]     = "appraise"
	Sign        wire.Op[SignRequest, []byte]       = "sign"
	MakeKeys    wire.Op[Commission, []SignRequest] = "make-keys"
	Provide     wire.Op[ProvideRequest, wire.None] = "provide"
	Invite      wire.Op[Selector, Invitation]      = "invite"
	PrepareJoin wire.Op[JoinRequest, []string]     = "prepare-join"
)

// SignRequest asks for a certificate. With no Request, it only asks whether one could be issued.
type SignRequest struct {
	Selector Selector
	Order    manifests.Order
	Request  []byte
}

// ProvideRequest answers MakeKeys' requests, in their order.
type ProvideRequest struct {
	Run          string
	Certificates [][]byte
}

// provisioner holds new keys in memory until their certificates arrive.
type provisioner struct {
	*Agent
	commission Commission
	fitting    *manifests.Fitting
}

func (a *Agent) handleProvisioning(s *wire.Server) {
	p := &provisioner{Agent: a}
	wire.Handle(s, ReadKit, a.readKit)
	wire.Handle(s, Appraise, a.appraise)
	wire.Handle(s, Sign, a.sign)
	wire.Handle(s, Invite, a.invite)
	handleChange(s, a, MakeKeys, p.makeKeys)
	handleChange(s, a, Provide, p.provide)
	handleChange(s, a, PrepareJoin, a.prepareJoin)
}

func (p *provisioner) makeKeys(ctx context.Context, c Commission, _ wire.Progress) (requests []SignRequest, _ error) {
	fitting, err := p.fit(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(fitting.Obstacles) > 0 {
		return nil, errors.New(fitting.Obstacles[0])
	}
	for i, order := range fitting.Orders {
		request := SignRequest{Order: order}
		if fitting.Orders[i].Key.Content, request.Request, err = order.NewKey(); err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
	p.commission, p.fitting = c, &fitting
	return requests, nil
}

func (a *Agent) sign(_ context.Context, req SignRequest, _ wire.Progress) ([]byte, error) {
	config, _ := a.configuration(req.Selector) // a host that has lost it may still hold the key
	failure := errors.New("this host does not hold the CA's key")
	for _, authority := range authoritiesBeside(config.Etcd, req.Order.CAFile) {
		switch err := authority.Check(req.Order, time.Now()); {
		case err != nil:
			failure = fmt.Errorf("%s: %w", authority.KeyFile, err)
		case req.Request == nil:
			return nil, nil
		default:
			return authority.Issue(req.Order, req.Request, time.Now())
		}
	}
	return nil, failure
}

// authoritiesBeside finds the CA keys in the directories of a member's CA certificates, and of one more.
func authoritiesBeside(etcd *manifests.Etcd, caFile string) []*manifests.Authority {
	caFiles := []string{caFile}
	if etcd != nil {
		caFiles = append(caFiles, etcd.Peer.CA, etcd.Client.CA)
	}
	var files []manifests.File
	seen := map[string]bool{".": true}
	for _, file := range caFiles {
		if dir := filepath.Dir(file); !seen[dir] {
			seen[dir] = true
			files = append(files, pemFiles(dir, false)...)
		}
	}
	return manifests.FindAuthorities(files)
}
