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
	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/task"
)

const maxPEMBytes = 1 << 20

// ReadAuthority reads --ca-cert and --ca-key. It returns nil when neither is given.
func ReadAuthority(certFile, keyFile string) (*manifests.Authority, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	if certFile == "" || keyFile == "" {
		return nil, task.Usage("--ca-cert and --ca-key go together; give both or neither")
	}
	cert, err := readPEM(certFile)
	if err != nil {
		return nil, task.Usage("--ca-cert: %w", err)
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return nil, task.Usage("--ca-key: %w", err)
	}
	authority, err := manifests.NewAuthority(cert, key)
	if err != nil {
		return nil, task.Usage("--ca-cert and --ca-key: %w", err)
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
	sign func(ctx context.Context, wanted manifests.CertRequest, request []byte) ([]byte, error)
}

// inMemory goes by the host's clock, as that is the one that its certificate must satisfy.
func (j *job) inMemory(name string, authority *manifests.Authority) signer {
	return signer{name, func(_ context.Context, wanted manifests.CertRequest, request []byte) ([]byte, error) {
		now := time.Now()
		if clock := j.member.Host.Clock; !clock.IsZero() && clock.Before(now) {
			now = clock
		}
		if request == nil {
			return nil, authority.Check(wanted, now)
		}
		return authority.Issue(wanted, request, now)
	}}
}

// findSigners refuses a CA that the operator gave and that can issue nothing, even where a host could.
func (j *job) findSigners(ctx context.Context) error {
	var candidates []signer
	if j.Authority != nil {
		candidates = append(candidates, j.inMemory("--ca-key", j.Authority))
	}
	connected := func(m *cluster.Member) bool { return j.session.Host(m).Connected() }
	for _, m := range cluster.Where(j.session.Cluster.Reached(), connected) {
		candidates = append(candidates, signer{m.Name, j.session.Host(m).Sign})
	}
	for _, authority := range j.Bundle.Authorities() {
		candidates = append(candidates, j.inMemory(fromBundle, authority))
	}
	var names, unsigned []string
	for _, wanted := range j.plan.Orders {
		i := slices.IndexFunc(candidates, func(s signer) bool { return s.try(ctx, wanted) == nil })
		if i < 0 {
			unsigned = append(unsigned, wanted.Cert.Path)
			continue
		}
		if j.signers[wanted.Cert.Path] = candidates[i]; !slices.Contains(names, candidates[i].name) {
			names = append(names, candidates[i].name)
		}
	}
	j.Signer = strings.Join(names, " and ")
	switch wanted := j.plan.Orders; {
	case j.Authority != nil && len(wanted) > 0 && !slices.Contains(names, "--ca-key"):
		j.Obstruct("--ca-cert will not do: %v; give the CA that issued the other members' certificates",
			candidates[0].try(ctx, wanted[0]))
	case unsigned != nil:
		j.Obstruct("%s must be issued, and no host that was reached holds the key of a valid CA for that; "+
			"give the CA with --ca-cert and --ca-key", strings.Join(unsigned, " and "))
	}
	return ctx.Err()
}

func (s signer) try(ctx context.Context, wanted manifests.CertRequest) error {
	_, err := s.sign(ctx, wanted, nil)
	return err
}
