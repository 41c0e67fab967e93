package provision

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
)

const maxPEMBytes = 1 << 20

// ReadAuthority reads --ca-cert and --ca-key. It returns nil when neither is given.
func ReadAuthority(certFile, keyFile string) (*manifests.Authority, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, fault.Usage("--ca-cert and --ca-key go together; give both or neither")
	}
	cert, err := readPEM(certFile)
	if err != nil {
		return nil, fault.Usage("--ca-cert: %w", err)
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return nil, fault.Usage("--ca-key: %w", err)
	}
	authority, err := manifests.NewAuthority(cert, key)
	if err != nil {
		return nil, fault.Usage("--ca-cert and --ca-key: %w", err)
	}
	return authority, nil
}

// readPEM takes a pipe too, so that a decrypted key need not touch the disk.
func readPEM(path string) (manifests.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return manifests.File{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxPEMBytes+1))
	if len(content) > maxPEMBytes {
		err = fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	return manifests.File{Path: path, Content: content}, err
}

// signer issues a certificate. With no request, it only tells whether it could.
type signer struct {
	name string
	sign func(ctx context.Context, order manifests.Order, request []byte) ([]byte, error)
}

// inMemory goes by the host's clock, as that is the one that its certificate must satisfy.
func (j *job) inMemory(name string, authority *manifests.Authority) signer {
	return signer{name, func(_ context.Context, order manifests.Order, request []byte) ([]byte, error) {
		now := time.Now()
		if clock := j.member.Host.Clock; !clock.IsZero() && clock.Before(now) {
			now = clock
		}
		if request == nil {
			return nil, authority.Check(order, now)
		}
		return authority.Issue(order, request, now)
	}}
}

// findSigners refuses a CA that the operator gave and that can issue nothing, even where a host could.
func (j *job) findSigners(ctx context.Context) error {
	var candidates []signer
	if j.Authority != nil {
		candidates = append(candidates, j.inMemory("--ca-key", j.Authority))
	}
	for _, m := range facts.Where(j.session.Cluster.Reached(), func(m *facts.Member) bool { return j.session.Host(m).Connected() }) {
		candidates = append(candidates, signer{m.Name, j.session.Host(m).Sign})
	}
	for _, authority := range j.Kits.authorities() {
		candidates = append(candidates, j.inMemory(fromBundle, authority))
	}
	var names, unsigned []string
	for _, order := range j.appraisal.Orders {
		i := slices.IndexFunc(candidates, func(s signer) bool { return s.try(ctx, order) == nil })
		if i < 0 {
			unsigned = append(unsigned, order.Cert.Path)
			continue
		}
		if j.signers[order.Cert.Path] = candidates[i]; !slices.Contains(names, candidates[i].name) {
			names = append(names, candidates[i].name)
		}
	}
	j.Signer = strings.Join(names, " and ")
	switch orders := j.appraisal.Orders; {
	case j.Authority != nil && len(orders) > 0 && !slices.Contains(names, "--ca-key"):
		j.obstruct("--ca-cert will not do: %v; give the CA that issued the other members' certificates", candidates[0].try(ctx, orders[0]))
	case unsigned != nil:
		j.obstruct("%s must be issued, and no host that was reached holds the key of a valid CA for that; give the CA with --ca-cert and --ca-key", strings.Join(unsigned, " and "))
	}
	return ctx.Err()
}

func (s signer) try(ctx context.Context, order manifests.Order) error {
	_, err := s.sign(ctx, order, nil)
	return err
}
