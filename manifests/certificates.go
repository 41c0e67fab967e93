package manifests

import "time"

// Certificate is the public part of a certificate file.
type Certificate struct {
	Path       string    `json:"path"`
	CommonName string    `json:"commonName"`
	NotBefore  time.Time `json:"notBefore"`
	NotAfter   time.Time `json:"notAfter"`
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
	ClientCAs [][]byte `json:"clientCas,omitempty"`
	PeerCAs   [][]byte `json:"peerCas,omitempty"`
	// Problems names files that cannot be read, and keys that do not match.
	Problems []string `json:"problems,omitempty"`
}

// CertificateProblem is a fault that would stop a member or its join.
type CertificateProblem struct {
	Member  string `json:"member"`
	Expired bool   `json:"expired,omitempty"`
	// Text names the file, the cause and the fix.
	Text string `json:"text"`
}
