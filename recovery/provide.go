package recovery

import (
	"cmp"
	"context"
	"fmt"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/parallel"
	"github.com/requorum/requorum/recovery/internal/provision"
	"github.com/requorum/requorum/recovery/internal/survey"
)

// Authority names the files, on this machine, of a CA whose key is on none of the hosts.
type Authority struct{ CACert, CAKey string }

func (a Authority) provisioning() (provision.Options, error) {
	authority, err := provision.ReadAuthority(a.CACert, a.CAKey)
	return provision.Options{Authority: authority}, err
}

// assess notes what a reached host lacks to run a member, and gives it the name and peer URLs that it would have.
func assess(ctx context.Context, session *survey.Session, m *facts.Member, options provision.Options) error {
	if m.Access != facts.Reached || m.Host.ConfigError != "" {
		return nil
	}
	attempts := []provision.Options{options}
	// A blank host takes after the member that it stands in for, as far as that fits: it may have another address.
	if m.Etcd() == nil && len(m.PeerURLs) > 0 {
		attempts[0].Name = cmp.Or(options.Name, m.Name)
		if options.Address == "" && options.PeerURLs == nil {
			attempts = append(attempts, attempts[0])
			attempts[0].PeerURLs = m.PeerURLs
		}
	}
	m.Needs = nil
	for _, attempt := range attempts {
		needs, err := provision.Assess(ctx, session, m, attempt)
		if err != nil || needs == nil {
			return err
		}
		if m.Needs == nil || len(needs.Obstacles) < len(m.Needs.Obstacles) {
			m.Needs = needs
		}
		if len(needs.Obstacles) == 0 {
			break
		}
	}
	if len(m.Needs.Obstacles) == 0 || len(m.PeerURLs) == 0 && len(m.Needs.PeerURLs) > 0 {
		if m.Etcd() == nil {
			m.Aliases = append(m.Aliases, m.PeerURLs...)
		}
		m.Name, m.PeerURLs = m.Needs.Name, m.Needs.PeerURLs
		session.Absorb(m)
	}
	return nil
}

// assessAll is assess for each host that a recovery might have to provide for.
func assessAll(ctx context.Context, session *survey.Session, options provision.Options) error {
	candidates := facts.Where(session.Cluster.Reached(), func(m *facts.Member) bool {
		candidate := len(m.PeerURLs) > 0 || m.Wanted || m.Named && session.Cluster.Backup != nil
		return candidate && (!m.Server.Quorate || m.Wanted)
	})
	// Most hosts lack nothing, which can be asked of all at once. The rest go in turn, as each takes a name and an address.
	whole, err := parallel.Map(candidates, func(m *facts.Member) (bool, error) {
		if m.Etcd() == nil || m.Host.ConfigError != "" {
			return false, nil
		}
		needs, err := provision.Assess(ctx, session, m, options)
		return needs == nil && err == nil, nil // assess reports the error
	})
	if err != nil {
		return err
	}
	for i, m := range candidates {
		if whole[i] {
			m.Needs = nil
		} else if err := assess(ctx, session, m, options); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
	}
	return nil
}
