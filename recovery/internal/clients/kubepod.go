package clients

import (
	"os"

	"k8s.io/client-go/rest"
)

// InPod reports whether the kubelet has told this process where the API server is.
func InPod() bool {
	return os.Getenv("KUBERNETES_SERVICE_HOST") != "" && os.Getenv("KUBERNETES_SERVICE_PORT") != ""
}

// PodKubeconfig logs in as the pod's service account.
func PodKubeconfig() (Kubeconfig, error) {
	config, err := rest.InClusterConfig()
	return Kubeconfig{config}, err
}
