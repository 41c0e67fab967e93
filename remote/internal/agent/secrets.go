package agent

import (
	"context"
	"os"

	"github.com/requorum/requorum/remote/internal/wire"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Secrets lets the operator's process talk to a host's servers. It belongs in memory only.
type Secrets struct {
	// Etcd holds client certificates, best first.
	Etcd []KeyPair
	// Kubeconfigs are self-contained, best first.
	Kubeconfigs [][]byte
}

// KeyPair is a certificate and its private key, in PEM.
type KeyPair struct{ Cert, Key []byte }

// credentials leaves out what it cannot read: the planner reports when nothing usable remains.
func (a *Agent) credentials(_ context.Context, selector Selector, _ wire.Progress) (secrets Secrets, _ error) {
	config, err := a.configuration(selector)
	if err != nil {
		return secrets, err
	}
	for _, pair := range config.ClientCerts {
		cert, certErr := os.ReadFile(pair.Cert)
		key, keyErr := os.ReadFile(pair.Key)
		if certErr == nil && keyErr == nil {
			secrets.Etcd = append(secrets.Etcd, KeyPair{Cert: cert, Key: key})
		}
	}
	for _, path := range config.Kubeconfigs {
		if content, err := flattenKubeconfig(path); err == nil {
			secrets.Kubeconfigs = append(secrets.Kubeconfigs, content)
		}
	}
	return secrets, nil
}

func flattenKubeconfig(path string) ([]byte, error) {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, err
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return nil, err
	}
	if err := clientcmdapi.FlattenConfig(config); err != nil {
		return nil, err
	}
	return clientcmd.Write(*config)
}
