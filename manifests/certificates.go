package manifests

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"

	"github.com/requorum/requorum/manifests/internal/hostfs"
)

// Certificate is the public part of a certificate file.
type Certificate struct {
	Path string `json:"path"`
	// Chain holds every certificate in the file as DER, the leaf first.
	Chain [][]byte `json:"chain"`
}

// Certificates holds the public parts of one member's TLS files.
type Certificates struct {
	Server *Certificate `json:"server,omitempty"`
	Peer   *Certificate `json:"peer,omitempty"`
	// PeerDial is set when the member dials its peers with another certificate than Peer.
	PeerDial *Certificate `json:"peerDial,omitempty"`
	// ClientCAs and PeerCAs are DER.
	ClientCAs [][]byte `json:"clientCAs,omitempty"`
	PeerCAs   [][]byte `json:"peerCAs,omitempty"`
	// Problems names files that cannot be read, and keys that do not match.
	Problems []string `json:"problems,omitempty"`
}

// CertificateProblem is a fault that would stop a member or its join.
type CertificateProblem struct {
	Member string `json:"member"`
	// Text names the file, the cause and the fix.
	Text string `json:"text"`
}

// ReadCertificates reads the TLS files that a member uses. Private keys are
// read only to see that they match.
func ReadCertificates(s Search, e Etcd) Certificates {
	r := certificateReader{fsys: s.files()}
	var c Certificates
	if anyTLS(slices.Concat(e.ListenClientURLs, e.ClientURLs)) {
		c.Server, c.ClientCAs = r.pair(e.Client.Cert, e.Client.Key), r.authorities(e.Client.CA)
	}
	if anyTLS(slices.Concat(e.ListenPeerURLs, e.PeerURLs)) {
		c.Peer, c.PeerCAs = r.pair(e.Peer.Cert, e.Peer.Key), r.authorities(e.Peer.CA)
		c.PeerDial = r.pair(e.Peer.DialCert, e.Peer.DialKey)
	}
	c.Problems = r.problems
	return c
}

type certificateReader struct {
	fsys     *hostfs.FS
	problems []string
}

func (r *certificateReader) report(problem string) {
	if !slices.Contains(r.problems, problem) {
		r.problems = append(r.problems, problem)
	}
}

func (r *certificateReader) chain(file string) []*x509.Certificate {
	if file == "" {
		return nil
	}
	chain, err := readChain(r.fsys, file)
	if err != nil {
		r.report(fmt.Sprintf("%v; restore the file, or issue it again", err))
	}
	return chain
}

func (r *certificateReader) authorities(file string) [][]byte { return toDER(r.chain(file)) }

func (r *certificateReader) pair(certFile, keyFile string) *Certificate {
	chain := r.chain(certFile)
	if chain == nil {
		return nil
	}
	leaf := chain[0]
	if keyFile != "" {
		if key, err := r.fsys.Read(keyFile); err != nil {
			r.report(fmt.Sprintf("%v; restore the key, or issue %s again", err, certFile))
		} else if _, err := tls.X509KeyPair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw}), key); err != nil {
			r.report(fmt.Sprintf("%s does not match %s, or is not a plain PEM key; restore the key, or issue the pair again", keyFile, certFile))
		}
	}
	return &Certificate{Path: certFile, Chain: toDER(chain)}
}
