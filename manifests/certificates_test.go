package manifests

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"
)

var today = time.Date(2030, 6, 1, 0, 0, 0, 0, time.UTC)

type identity struct {
	cert      *x509.Certificate
	key       ed25519.PrivateKey
	pem, kpem string
}

type option func(*x509.Certificate)

func asCA(c *x509.Certificate)    { c.IsCA, c.BasicConstraintsValid = true, true }
func expired(c *x509.Certificate) { c.NotAfter = today.Add(-time.Hour) }
func early(c *x509.Certificate)   { c.NotBefore = today.Add(time.Hour) }
func usage(u x509.ExtKeyUsage) option {
	return func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{u} }
}

// issue makes a certificate for 10.0.0.1 and 10.0.0.2. A name always gets the same key.
func issue(t *testing.T, name string, issuer *identity, options ...option) *identity {
	t.Helper()
	id := &identity{key: ed25519.NewKeyFromSeed([]byte(strings.Repeat(name, 32)[:32])), cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: today.AddDate(-30, 0, 0), NotAfter: today.AddDate(100, 0, 0),
		IPAddresses: []net.IP{{10, 0, 0, 1}, {10, 0, 0, 2}},
	}}
	for _, apply := range options {
		apply(id.cert)
	}
	if issuer == nil {
		issuer = id
	}
	der, err := x509.CreateCertificate(rand.Reader, id.cert, issuer.cert, id.key.Public(), issuer.key)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(id.key)
	must(t, err)
	id.pem = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	id.kpem = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	return id
}

func TestCheckCertificates(t *testing.T) {
	ca, oldCA, otherCA := issue(t, "ca", nil, asCA), issue(t, "ca", nil, asCA, expired), issue(t, "other", nil, asCA)
	middle, oldMiddle := issue(t, "middle", ca, asCA), issue(t, "middle", ca, asCA, expired)
	leaf := func(options ...option) string { return issue(t, "leaf", ca, options...).pem }
	good := tree{"/ca": ca.pem, "/peer-ca": ca.pem, "/server": leaf(), "/peer": leaf(), "/key": issue(t, "leaf", ca).kpem}
	serverOnly, clientOnly := usage(x509.ExtKeyUsageServerAuth), usage(x509.ExtKeyUsageClientAuth)
	elsewhere := []string{"https://10.9.9.9:2380"}
	for name, test := range map[string]struct {
		files  tree // on cp1
		change func(*Etcd)
		want   string
	}{
		"sound":                   {},
		"CRLF":                    {files: tree{"/peer": strings.ReplaceAll(leaf(), "\n", "\r\n")}},
		"server for servers only": {files: tree{"/server": leaf(serverOnly)}},
		"old CA in a bundle":      {files: tree{"/peer-ca": oldCA.pem + ca.pem, "/ca": oldCA.pem + ca.pem}},
		"server from another CA":  {files: tree{"/server": issue(t, "leaf", otherCA).pem}},
		"intermediate":            {files: tree{"/peer": issue(t, "leaf", middle).pem + middle.pem}},
		"one URL is covered":      {change: func(e *Etcd) { e.PeerURLs = append(e.PeerURLs, elsewhere...) }},
		"auto-TLS":                {files: tree{"/peer": ""}, change: func(e *Etcd) { e.Peer = TLS{Auto: true} }},
		"plain HTTP":              {files: tree{"/server": ""}, change: func(e *Etcd) { e.ClientURLs = []string{"http://a:1"} }},
		"separate dialling pair": {files: tree{"/peer": leaf(serverOnly), "/dial": leaf(clientOnly)},
			change: func(e *Etcd) { e.Peer.DialCert, e.Peer.DialKey = "/dial", "/key" }},

		"expired peer":         {files: tree{"/peer": leaf(expired)}, want: "/peer expired on 2030-05-31 23:00 UTC; renew"},
		"early server":         {files: tree{"/server": leaf(early)}, want: "/server is not valid until"},
		"expired peer CA":      {files: tree{"/peer-ca": otherCA.pem + oldCA.pem}, want: `the CA "ca" in /peer-ca expired`},
		"expired client CA":    {files: tree{"/ca": oldCA.pem}, want: `the CA "ca" in /ca expired`},
		"expired intermediate": {files: tree{"/peer": issue(t, "leaf", middle).pem + oldMiddle.pem}, want: `the CA "middle" in /peer expired`},
		"another's peer":       {change: func(e *Etcd) { e.PeerURLs = elsewhere }, want: "/peer does not cover the advertised host 10.9.9.9"},
		"another's server":     {change: func(e *Etcd) { e.ClientURLs = elsewhere }, want: "/server does not cover"},
		"peer cannot dial":     {files: tree{"/peer": leaf(serverOnly)}, want: "/peer lacks the key usage clientAuth"},
		"server cannot serve":  {files: tree{"/server": leaf(clientOnly)}, want: "/server lacks the key usage serverAuth"},
		"untrusted":            {files: tree{"/peer": issue(t, "leaf", otherCA).pem}, want: "/peer is not trusted by /peer-ca on cp2"},
		"wrong key":            {files: tree{"/peer": issue(t, "x", ca).pem}, want: "/key does not match /peer"},
		"not PEM":              {files: tree{"/peer-ca": "text"}, want: "/peer-ca holds no PEM certificate"},
		"missing key":          {change: func(e *Etcd) { e.Peer.Key = "/none" }, want: "read /none: no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			members, certs := map[string]Etcd{}, map[string]Certificates{}
			for _, peer := range pair {
				files, e := good, Etcd{
					PeerURLs: peer.URLs, ClientURLs: peer.URLs,
					Client: TLS{CA: "/ca", Cert: "/server", Key: "/key", RequireClientCert: true},
					Peer:   TLS{CA: "/peer-ca", Cert: "/peer", Key: "/key", RequireClientCert: true},
				}
				if peer.Name == "cp1" {
					files = good.with(test.files)
					if test.change != nil {
						test.change(&e)
					}
				}
				members[peer.Name], certs[peer.Name] = e, ReadCertificates(files.host(t), e)
			}
			got := CheckCertificates(members, certs, today)
			if test.want == "" {
				equal(t, nil, got)
			} else if len(got) != 1 || got[0].Member != "cp1" || !strings.Contains(got[0].Text, test.want) {
				t.Fatalf("got %+v, want one problem on cp1 with %q", got, test.want)
			}
		})
	}
}

func TestReadCertificatesLeavesOutAKeyInTheSameFile(t *testing.T) {
	id := issue(t, "leaf", nil)
	block, _ := pem.Decode([]byte(id.pem))
	got := ReadCertificates(tree{"/both": id.kpem + id.pem}.host(t), Etcd{PeerURLs: pair[0].URLs, Peer: TLS{CA: "/both", Cert: "/both", Key: "/both"}})
	wire, err := json.Marshal(got)
	must(t, err)
	var received Certificates
	must(t, json.Unmarshal(wire, &received))
	der := [][]byte{block.Bytes}
	equal(t, Certificates{Peer: &Certificate{"/both", der}, PeerCAs: der}, received)
}

func TestClientCertsNeedTheirUsageAndPreferTheUnexpired(t *testing.T) {
	const pki = "/etc/kubernetes/pki/"
	longAgo := func(c *x509.Certificate) { c.NotAfter = c.NotBefore.Add(time.Hour) }
	host := discover(t, sample(t, "kubeadm").with(tree{
		pki + "etcd/healthcheck-client.crt": issue(t, "h", nil, longAgo).pem,
		pki + "etcd/server.crt":             issue(t, "s", nil, usage(x509.ExtKeyUsageServerAuth)).pem, pki + "etcd/server.key": "",
		pki + "etcd/peer.crt": issue(t, "p", nil).pem, pki + "etcd/peer.key": "",
	}).host(t))
	var got []string
	for _, candidate := range host.ClientCerts {
		got = append(got, strings.TrimPrefix(candidate.Cert, pki))
	}
	equal(t, []string{"apiserver-etcd-client.crt", "etcd/peer.crt", "etcd/healthcheck-client.crt"}, got)
}

func TestEncryptionKeys(t *testing.T) {
	s := sample(t, "kubeadm").host(t)
	host := discover(t, s)
	keys, err := EncryptionKeys(s, host.ControlPlane[0])
	must(t, err)
	equal(t, []string{"kms:vault", "aescbc:key2", "aescbc:key1", "secretbox:k", "aesgcm:k"}, keys)
	keys, err = EncryptionKeys(s, host.ControlPlane[1])
	must(t, err)
	equal(t, nil, keys)

	const head = "kind: EncryptionConfiguration\nresources:\n- providers:\n  - aescbc:\n      keys:\n      - name: k\n"
	for content, want := range map[string]string{
		head + "        secret: *HUSH":    "not valid YAML",
		head + "        secret: \"HUSH":   "not valid YAML",
		head + "          secret:HUSH":    "line 6: this aescbc entry lacks",
		"kind: Secret\ndata: {key: HUSH}": "not an EncryptionConfiguration",
	} {
		keys, err := EncryptionKeys(tree{"/e": content}.host(t), Component{EncryptionConfig: "/e"})
		wantError(t, err, want)
		equal(t, false, strings.Contains(err.Error()+strings.Join(keys, ""), "HUSH"))
	}
}
