package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/user"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/durable"
	"github.com/requorum/requorum/remote/internal/service"
	"github.com/requorum/requorum/remote/internal/wire"
)

func (p *provisioner) provide(ctx context.Context, req ProvideRequest, _ wire.Progress) (none wire.None, _ error) {
	c, fitting := p.commission, p.fitting
	p.commission, p.fitting = Commission{}, nil
	if fitting == nil || len(fitting.Orders) != len(req.Certificates) {
		return none, errors.New("this connection has made no keys for these certificates")
	}
	sup, err := p.beginSupply(ctx, req.Run, c.Selector, fitting.Etcd)
	if err != nil {
		return none, err
	}
	credentials := fitting.Credentials
	for i, order := range fitting.Orders {
		if order.Cert.Content = req.Certificates[i]; order.Cert.Path == order.Key.Path {
			order.Key.Content = append(order.Cert.Content, order.Key.Content...)
			credentials = append(credentials, order.Key)
		} else {
			credentials = append(credentials, order.Key, order.Cert)
		}
	}
	w := writer{p.Agent, sup, fitting.Etcd, c.Trust}
	if err := w.writeAll(credentials); err != nil {
		return none, err
	}
	if c.Model != nil {
		w.like = c.Model
	}
	for _, dir := range fitting.Dirs {
		if err := w.makeDir(dir.Path, dir.Like, true); err != nil {
			return none, err
		}
	}
	if err := w.writeAll(fitting.Configuration); err != nil {
		return none, err
	}
	if c.Model != nil && fitting.Etcd.Service.Kind == manifests.Systemd {
		sup.Enabled = sup.Enabled || !fitting.Etcd.Enabled
		if err := p.saveSupply(sup); err != nil {
			return none, err
		}
		if err := (service.Systemd{}).Enable(ctx, fitting.Etcd.Service.Unit); err != nil {
			return none, err
		}
		fitting.Etcd.Enabled = true
	}
	return none, p.finishSupply(ctx, sup, c, fitting.Etcd)
}

// beginSupply notes how it finds etcd, and fences it before any file arrives that could start it.
func (a *Agent) beginSupply(ctx context.Context, run string, selector Selector, etcd manifests.Etcd) (*supply, error) {
	config, _ := a.configuration(selector) // only the kubelet's unit is wanted, which has a default
	program := etcdProgram(etcd)
	platform := a.platform(config, program)
	isPod := etcd.Service.Kind == manifests.StaticPod
	// A pod with no manifest counts as active under any running kubelet.
	active := platform.Active(ctx, program) && (!isPod || durable.Exists(etcd.Service.Path))
	sup, err := a.loadSupply(run)
	if errors.Is(err, fs.ErrNotExist) || err == nil && sup.Withdrawn {
		sup, err = &supply{Version: supplyVersion, Run: run, Kubelet: config.Kubelet}, nil
		sup.Etcd = fencedProgram{Program: program, WasActive: active, WasFenced: platform.Fenced(program)}
	}
	if err != nil {
		return nil, err
	}
	sup.Complete = false
	if err := a.saveSupply(sup); err != nil {
		return nil, err
	}
	switch {
	case active || etcd.Service.Kind == manifests.Process:
		err = platform.Fence(ctx, []service.Program{program})
	case isPod:
		err = a.parking().Park(append([]string{etcd.Service.Path}, etcd.Service.Duplicates...))
	default:
		err = service.Systemd{}.Bar(ctx, etcd.Service.Unit)
	}
	return sup, err
}

// finishSupply reads the result back, as any later command will.
func (a *Agent) finishSupply(ctx context.Context, sup *supply, c Commission, want manifests.Etcd) error {
	config, err := a.configuration(c.Selector)
	if err != nil {
		return fmt.Errorf("the rebuilt configuration cannot be read: %w", err)
	}
	if config.Etcd != nil {
		want.Service.Duplicates = config.Etcd.Service.Duplicates
	}
	if config.Etcd == nil || !reflect.DeepEqual(*config.Etcd, want) {
		return fmt.Errorf("%s does not say what was meant; look for another etcd on this host, or something that rewrites its files", want.Service.Path)
	}
	again, err := a.fit(ctx, Commission{Selector: c.Selector, Trust: c.Trust})
	if missing := piecesOf(again); err == nil && len(missing) > 0 {
		err = fmt.Errorf("%s is still not usable; compare the hosts' clocks", missing[len(missing)-1].Path)
	}
	if err != nil {
		return err
	}
	if err := a.renewRecord(sup.Run, config); err != nil {
		return err
	}
	for _, unfinished := range a.unfinished() {
		unfinished.Complete = true
		if err := a.saveSupply(unfinished); err != nil {
			return err
		}
	}
	return nil
}

// renewRecord serves a run that fenced the host while it still had another configuration.
func (a *Agent) renewRecord(run string, config manifests.Host) error {
	rec, err := a.load(run)
	if errors.Is(err, fs.ErrNotExist) || err == nil && rec.SetAside {
		return nil
	}
	if err != nil {
		return err
	}
	dir, _ := a.runDir(run) // load has checked the ID
	rec.Config.Etcd, rec.Slots, rec.Programs[0].Program = config.Etcd, slotsOf(*config.Etcd, dir), etcdProgram(*config.Etcd)
	return a.save(rec)
}

// writer gives each file and directory the owner and mode of its counterpart in a kit.
type writer struct {
	*Agent
	supply *supply
	etcd   manifests.Etcd
	like   *Kit
}

func (w writer) writeAll(pieces []manifests.Piece) error {
	for _, piece := range pieces {
		attrs, known := w.attributes(piece.Like, 0o644)
		if piece.Secret && (!known || attrs.Mode&0o007 != 0) {
			attrs = w.etcdsOwn(0o600)
		}
		if present, err := durable.AttributesOf(w.locate(piece.Path)); err == nil && piece.Like == "" {
			attrs = present
		}
		if err := w.makeDir(filepath.Dir(piece.Path), filepath.Dir(piece.Like), false); err != nil {
			return err
		}
		if err := w.keepOriginal(w.supply, piece.Path); err != nil {
			return err
		}
		place := w.locate(piece.Path)
		if s := w.etcd.Service; s.Kind == manifests.StaticPod && s.Path == piece.Path && !w.parking().Holds(s.Path) {
			place = w.parking().Place(s.Path)
		}
		if err := durable.WriteFile(place, piece.Content, attrs); err != nil {
			return err
		}
	}
	return nil
}

// makeDir makes a directory under another name first, so that it never stands with the wrong owner.
func (w writer) makeDir(dir, like string, forEtcd bool) error {
	if durable.Exists(dir) {
		return nil
	}
	if err := w.makeDir(filepath.Dir(dir), filepath.Dir(like), false); err != nil {
		return err
	}
	attrs, known := w.attributes(like, 0o755)
	if forEtcd && (!known || attrs.UID == 0) {
		attrs = w.etcdsOwn(0o700)
	}
	if !slices.Contains(w.supply.Dirs, dir) {
		w.supply.Dirs = append(w.supply.Dirs, dir)
	}
	temporary := filepath.Join(filepath.Dir(dir), ".requorum-"+filepath.Base(dir)+".tmp")
	if err := errors.Join(w.saveSupply(w.supply), durable.MkdirAll(temporary, 0o700)); err != nil {
		return err
	}
	if err := attrs.Apply(temporary); err != nil {
		return err
	}
	return durable.Rename(temporary, dir)
}

// attributes gives to etcd's user what belongs, on the model, to a user or group that this host lacks.
func (w writer) attributes(like string, mode fs.FileMode) (_ durable.Attributes, known bool) {
	var owner Owner
	if w.like != nil {
		owner, known = w.like.Owners[like]
	}
	if !known {
		return durable.Own(mode), false
	}
	attrs := w.etcdsOwn(owner.Mode.Perm())
	if uid, _, ok := lookupUser(owner.User); ok {
		attrs.UID = uid
	}
	if group, err := user.LookupGroup(owner.Group); err == nil {
		owner.Group = group.Gid
	}
	if gid, err := strconv.Atoi(owner.Group); err == nil {
		attrs.GID = gid
	}
	return attrs, true
}

func (w writer) etcdsOwn(mode fs.FileMode) durable.Attributes {
	attrs := durable.Own(mode)
	if uid, gid, ok := lookupUser(w.etcd.User); ok {
		attrs.UID, attrs.GID = uid, gid
	}
	return attrs
}

// canWrite is false only where the directory exists and its mode rules the user out.
func canWrite(name, dir string) bool {
	uid, _, known := lookupUser(name)
	attrs, err := durable.AttributesOf(dir)
	return !known || uid == 0 || err != nil || attrs.UID == uid || attrs.Mode&0o022 != 0
}
