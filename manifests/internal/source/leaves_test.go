package source

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/requorum/requorum/manifests/internal/pki"
	"github.com/requorum/requorum/manifests/testdata/hosttest"
)

func TestOnlyTheEmbeddedCertificateOfAKubeconfigChanges(t *testing.T) {
	ca := hosttest.Issue(t, "ca", nil, hosttest.AsCA)
	old, renewed := hosttest.Issue(t, "leaf", ca, hosttest.Expired).PEM, hosttest.Issue(t, "leaf", ca).PEM
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	const plain = `current-context: b
contexts:
- {name: b, context: {user: second}}
users:
- name: first
  user:
    client-certificate-data: b3RoZXI=
- name: second
  user:
    client-certificate-data: DATA
    client-key-data: a2V5
`
	for name, saved := range map[string]string{
		"plain":           plain,
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"byte order mark": "\uFEFF" + plain,
		"comments":        "# ours\n" + strings.Replace(plain, "DATA", "  DATA  # renewed yearly", 1),
		"no last newline": strings.TrimSpace(plain),
	} {
		t.Run(name, func(t *testing.T) {
			r := leafReader{fsys: tree{"/admin.conf": strings.Replace(saved, "DATA", encoded(old), 1)}.Host(t)}
			leaf := r.addKubeconfig("/admin.conf", "")
			if leaf == nil {
				t.Fatal("no certificate was found")
			}
			file, err := ReplaceLeaf(r.fsys, *leaf, pki.ParsePEM([]byte(renewed))[0].Raw)
			hosttest.Must(t, err)
			hosttest.Equal(t, strings.Replace(saved, "DATA", encoded(renewed), 1), string(file.Content))
		})
	}
}
