package pki

import (
	"crypto/x509"
	"net/netip"
	"regexp"
	"slices"
)

// Moves has the new address of each IP address that a host has lost.
type Moves map[string]string

// addressLike takes in all of a dotted number, so that 10.0.0.1 is not found in 10.0.0.12.
var addressLike = regexp.MustCompile(`[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:]*|[0-9]+(\.[0-9]+)+`)

// Apply replaces whole addresses in a text, all at once.
func (m Moves) Apply(text string) string {
	return addressLike.ReplaceAllStringFunc(text, func(word string) string {
		if address, err := netip.ParseAddr(word); err == nil && m[address.String()] != "" {
			return m[address.String()]
		}
		return word
	})
}

// Concern reports whether a certificate, given in DER, names an old address and not its new one.
func (m Moves) Concern(der []byte) bool {
	cert, err := x509.ParseCertificate(der)
	return err == nil && slices.ContainsFunc(addressesOf(cert), func(old string) bool {
		return m[old] != "" && !slices.Contains(addressesOf(cert), m[old])
	})
}

func addressesOf(cert *x509.Certificate) (addresses []string) {
	for _, ip := range cert.IPAddresses {
		addresses = append(addresses, ip.String())
	}
	return addresses
}
