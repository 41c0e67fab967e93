package manifests

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"github.com/requorum/requorum/manifests/internal/hostfs"
)

// parsePEM returns nil unless there are certificates, and all are sound.
func parsePEM(content []byte) []*x509.Certificate { return parseAll(certificatesIn(content)) }

// certificatesIn returns the DER of each certificate in a PEM file.
func certificatesIn(content []byte) (ders [][]byte) {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			ders = append(ders, block.Bytes)
		}
	}
	return ders
}

// parseAll returns nil unless all the certificates are sound.
func parseAll(ders [][]byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for _, der := range ders {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil
		}
		certs = append(certs, cert)
	}
	return certs
}

// readChain returns the certificates in a PEM file, and leaves out any key beside them.
func readChain(fsys *hostfs.FS, file string) ([]*x509.Certificate, error) {
	data, err := fsys.Read(file)
	if err != nil {
		return nil, err
	}
	var chain []*x509.Certificate
	for _, der := range certificatesIn(data) {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		chain = append(chain, cert)
	}
	switch {
	case chain != nil:
		return chain, nil
	case bytes.HasPrefix(data, []byte("\uFEFF")):
		return nil, fmt.Errorf("%s starts with a byte order mark, which hides its certificate from etcd", file)
	}
	return nil, fmt.Errorf("%s holds no PEM certificate", file)
}

func toDER(chain []*x509.Certificate) [][]byte {
	var der [][]byte
	for _, cert := range chain {
		der = append(der, cert.Raw)
	}
	return der
}

// allows reports whether a certificate may be used for a purpose. One that names none may be used for any.
func allows(cert *x509.Certificate, usage x509.ExtKeyUsage) bool {
	return len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) == 0 ||
		slices.Contains(cert.ExtKeyUsage, usage) || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny)
}

// verify returns the ways from the first certificate, through the others, to a root.
func verify(chain, roots []*x509.Certificate, now time.Time) ([][]*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, cert := range roots {
		options.Roots.AddCert(cert)
	}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	return chain[0].Verify(options)
}

// leadsTo reports whether a chain comes from one of these CAs, whatever its dates.
func leadsTo(chain, roots []*x509.Certificate, now time.Time) bool {
	if chain == nil {
		return false
	}
	_, err := verify(timeless(chain, now), timeless(roots, now), now)
	return err == nil
}

// timeless returns copies that are valid now.
func timeless(certs []*x509.Certificate, now time.Time) (clones []*x509.Certificate) {
	for _, cert := range certs {
		clone := *cert
		clone.NotBefore, clone.NotAfter = now, now
		clones = append(clones, &clone)
	}
	return clones
}
