package survey

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/remote"
)

// ExpectRenewals lets the checks before a run count on the client certificates that the run will install.
func (s *Session) ExpectRenewals(m *cluster.Member) {
	l := s.link(m)
	for _, pair := range l.secrets.Etcd {
		leaf, chain := pem.Decode(pair.Cert)
		for _, r := range m.Renewable() {
			if leaf != nil && bytes.Equal(leaf.Bytes, r.DER) {
				renewed := pem.EncodeToMemory(&pem.Block{Type: leaf.Type, Bytes: r.Renewed})
				l.secrets.Etcd = append(l.secrets.Etcd, remote.KeyPair{Cert: append(renewed, chain...), Key: pair.Key})
			}
		}
	}
}

// UseRenewals follows their installation on these hosts: every server is dialled afresh, with the new certificates.
func (s *Session) UseRenewals(ctx context.Context, members []*cluster.Member) (err error) {
	for _, m := range members {
		m.Host.Certificates = m.RenewedCertificates()
		if s.link(m).secrets, err = s.Host(m).Credentials(ctx); err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
	}
	for _, m := range cluster.Where(s.Cluster.Members, (*cluster.Member).Configured) {
		s.Redial(m)
	}
	s.HangUp()
	return nil
}
