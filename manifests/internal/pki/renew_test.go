package pki

import (
	"bytes"
	"crypto/x509"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/requorum/requorum/manifests/internal/hostfs"
	"github.com/requorum/requorum/manifests/testdata/hosttest"
)

func authorityOf(t *testing.T, id *hosttest.Identity) *Authority {
	authority, err := NewAuthority(hostfs.File{Content: []byte(id.PEM)}, hostfs.File{Content: []byte(id.KeyPEM)})
	hosttest.Must(t, err)
	return authority
}

func TestRenewKeepsAllButTheDatesAndTheMovedAddresses(t *testing.T) {
	ca := hosttest.Issue(t, "ca", nil, hosttest.AsCA)
	named := func(c *x509.Certificate) {
		c.DNSNames, c.Subject.Organization = []string{"cp1"}, []string{"system:nodes"}
	}
	old := ParsePEM([]byte(hosttest.Issue(t, "leaf", ca, hosttest.Expired, hosttest.Usage(x509.ExtKeyUsageClientAuth), named).PEM))[0]
	for want, moves := range map[string]Moves{"10.0.0.1 10.0.0.2": nil, "10.9.9.9 10.0.0.2": {"10.0.0.1": "10.9.9.9"}} {
		der, err := authorityOf(t, ca).Renew(old.Raw, moves, hosttest.Today)
		hosttest.Must(t, err)
		renewed := parseDER([][]byte{der})
		_, err = verify(renewed, ParsePEM([]byte(ca.PEM)), hosttest.Today.AddDate(0, 11, 0))
		hosttest.Must(t, err)
		hosttest.Equal(t, want, strings.Join(addressesOf(renewed[0]), " "))
		hosttest.Equal(t, old.DNSNames, renewed[0].DNSNames)
		hosttest.Equal(t, old.ExtKeyUsage, renewed[0].ExtKeyUsage)
		hosttest.Equal(t, old.RawSubject, renewed[0].RawSubject)
		hosttest.Equal(t, old.RawSubjectPublicKeyInfo, renewed[0].RawSubjectPublicKeyInfo)
	}
}

func TestRenewRefusesWhatWouldNotHelp(t *testing.T) {
	ca := hosttest.Issue(t, "ca", nil, hosttest.AsCA)
	leaf := ParsePEM([]byte(hosttest.Issue(t, "leaf", ca).PEM))[0].Raw
	_, err := authorityOf(t, hosttest.Issue(t, "other", nil, hosttest.AsCA)).Renew(leaf, nil, hosttest.Today)
	hosttest.Equal(t, true, errors.Is(err, ErrNotIssuer))
	_, err = authorityOf(t, hosttest.Issue(t, "ca", nil, hosttest.AsCA, hosttest.Expired)).Renew(leaf, nil, hosttest.Today)
	hosttest.WantError(t, err, "expired on")
	_, err = authorityOf(t, ca).Renew(leaf, nil, hosttest.Today.Add(time.Hour))
	hosttest.WantError(t, err, "too")
}

func TestReplaceLeafKeepsTheRestOfTheFile(t *testing.T) {
	ca := hosttest.Issue(t, "ca", nil, hosttest.AsCA)
	old, renewed := hosttest.Issue(t, "leaf", ca, hosttest.Expired), ParsePEM([]byte(hosttest.Issue(t, "leaf", ca).PEM))[0]
	for _, ending := range []string{"\n", "\r\n"} {
		saved := func(text string) []byte { return []byte(strings.ReplaceAll(text, "\n", ending)) }
		got, err := ReplaceLeaf(saved("# a note\n"+old.KeyPEM+old.PEM+ca.PEM), renewed.Raw)
		hosttest.Must(t, err)
		if !bytes.HasPrefix(got, saved("# a note\n"+old.KeyPEM)) || !bytes.HasSuffix(got, saved(ca.PEM)) || !ParsePEM(got)[0].Equal(renewed) {
			t.Errorf("the file is now:\n%s", got)
		}
	}
}

func TestMovesReplaceWholeAddresses(t *testing.T) {
	moves := Moves{"10.0.0.1": "10.0.0.2", "10.0.0.2": "10.0.0.3", "fd00::1": "fd00::7"}
	for text, want := range map[string]string{
		"a=https://10.0.0.1:2380,b=https://10.0.0.2:2380": "a=https://10.0.0.2:2380,b=https://10.0.0.3:2380",
		"host: 10.0.0.1\r\nat 10.0.0.1.":                  "host: 10.0.0.2\r\nat 10.0.0.2.",
		"10.0.0.12 110.0.0.1 1.10.0.0.1 10.0.0.1.5":       "10.0.0.12 110.0.0.1 1.10.0.0.1 10.0.0.1.5",
		"https://[fd00::1]:2380 --node-ip=FD00:0::1":      "https://[fd00::7]:2380 --node-ip=fd00::7",
		"[fd00::12]:2380 fd00::1:1 12:00:00":              "[fd00::12]:2380 fd00::1:1 12:00:00",
	} {
		hosttest.Equal(t, want, moves.Apply(text))
	}
}
