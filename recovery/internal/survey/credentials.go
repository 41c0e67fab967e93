package survey

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/remote"
)

// Credentials are the operator's own. Each replaces what is found on the hosts.
type Credentials struct {
	Endpoints []string
	// Roots are CA certificates in DER.
	Roots      [][]byte
	Client     remote.KeyPair
	Login      *clients.Login
	Kubeconfig *clients.Kubeconfig
}

// ReadTLS reads the files given with --cacert, --cert and --key. Any may be empty.
func (c *Credentials) ReadTLS(caFile, certFile, keyFile string) error {
	if caFile != "" {
		rest, err := os.ReadFile(caFile)
		if err != nil {
			return fault.Usage("--cacert: %w", err)
		}
		for block, rest := pem.Decode(withoutBOM(rest)); block != nil; block, rest = pem.Decode(rest) {
			if _, err := x509.ParseCertificate(block.Bytes); err == nil {
				c.Roots = append(c.Roots, block.Bytes)
			}
		}
		if len(c.Roots) == 0 {
			return fault.Usage("--cacert %s holds no PEM certificate", caFile)
		}
	}
	if certFile == "" && keyFile == "" {
		return nil
	}
	if certFile == "" || keyFile == "" {
		return fault.Usage("--cert and --key go together; give both or neither")
	}
	cert, err := os.ReadFile(certFile)
	if err != nil {
		return fault.Usage("--cert: %w", err)
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return fault.Usage("--key: %w", err)
	}
	c.Client = remote.KeyPair{Cert: withoutBOM(cert), Key: withoutBOM(key)}
	if _, err := tls.X509KeyPair(c.Client.Cert, c.Client.Key); err != nil {
		return fault.Usage("--cert %s and --key %s are not a PEM pair: %w", certFile, keyFile, err)
	}
	return nil
}

func withoutBOM(content []byte) []byte { return bytes.TrimPrefix(content, []byte("\uFEFF")) }

// identity is a client certificate that a server will accept.
type identity struct {
	pair remote.KeyPair
	// user is the etcd user that it logs in as.
	user string
}

// chooseIdentity picks the first pair that cas trust, or better, the first that names an administrator.
func chooseIdentity(pairs []remote.KeyPair, cas [][]byte, administrators []string, now time.Time) (best identity, found bool) {
	for _, pair := range pairs {
		user, ok := trustedAs(pair, cas, now)
		if ok && slices.Contains(administrators, user) {
			return identity{pair, user}, true
		}
		if ok && !found {
			best, found = identity{pair, user}, true
		}
	}
	return best, found
}

func trustedAs(pair remote.KeyPair, cas [][]byte, now time.Time) (user string, ok bool) {
	parsed, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return "", false
	}
	if len(cas) == 0 {
		return parsed.Leaf.Subject.CommonName, true
	}
	_, err = parsed.Leaf.Verify(x509.VerifyOptions{
		Roots: pool(cas), Intermediates: pool(parsed.Certificate[1:]), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return parsed.Leaf.Subject.CommonName, err == nil
}

func pool(certificates [][]byte) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, der := range certificates {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			pool.AddCert(certificate)
		}
	}
	return pool
}
