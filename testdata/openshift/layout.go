package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	apiResources  = resourceDir + "/kube-apiserver-pod-1"
	apiConfigFile = "/configmaps/config/config.yaml"
)

type apiServerConfig struct {
	Arguments map[string][]string `json:"apiServerArguments"`
}

// layOut makes OpenShift's files out of what kubeadm left on this host. The kubelet must be stopped.
func layOut(args []string) error {
	self, masters := parseMasters(args)
	const pki = "/etc/kubernetes/pki/"
	serving, peer := certDir+certStem("serving", self.Name), certDir+certStem("peer", self.Name)
	var err error
	for _, file := range [][]string{
		{"/etc/kubernetes/admin.conf", kubeconfig},
		{pki + "etcd/ca.crt", certDir + caFile, apiResources + "/configmaps/etcd-serving-ca/ca-bundle.crt"},
		{pki + "etcd/server.crt", serving + ".crt"}, {pki + "etcd/server.key", serving + ".key"},
		{pki + "etcd/peer.crt", peer + ".crt"}, {pki + "etcd/peer.key", peer + ".key"},
		{pki + "apiserver-etcd-client.crt", apiResources + "/secrets/etcd-client/tls.crt"},
		{pki + "apiserver-etcd-client.key", apiResources + "/secrets/etcd-client/tls.key"},
	} {
		for _, to := range file[1:] {
			content, readErr := os.ReadFile(file[0])
			err = errors.Join(err, readErr, writeFile(to, content))
		}
	}
	for _, role := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		err = errors.Join(err, replacePod(podValues{master: self, Masters: masters, Revision: firstRevision, Endpoints: endpointsOf(masters), Role: role}))
	}
	return err
}

func replacePod(values podValues) error {
	var old struct {
		Spec struct {
			Containers []struct {
				Image   string
				Command []string
			}
		}
	}
	path := manifestDir + "/" + values.Role + ".yaml"
	content, err := os.ReadFile(path)
	if err = errors.Join(err, yaml.Unmarshal(content, &old), os.Remove(path)); err != nil {
		return err
	}
	values.Image, values.Flags = old.Spec.Containers[0].Image, old.Spec.Containers[0].Command[1:]
	switch values.Role {
	case "etcd":
		return writePod("etcd.yaml", values)
	case "kube-apiserver":
		return errors.Join(writeAPIServerConfig(values), writePod("apiserver.yaml", values))
	}
	return writePod("controller.yaml", values)
}

func writeAPIServerConfig(values podValues) error {
	arguments := map[string][]string{}
	for _, flag := range values.Flags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		arguments[name] = []string{value}
	}
	arguments["etcd-servers"] = append(strings.Split(values.Endpoints, ","), clientURL("localhost"))
	arguments["etcd-prefix"] = []string{"kubernetes.io"}
	arguments["etcd-cafile"] = []string{resourceDir + "/configmaps/etcd-serving-ca/ca-bundle.crt"}
	arguments["etcd-certfile"] = []string{resourceDir + "/secrets/etcd-client/tls.crt"}
	arguments["etcd-keyfile"] = []string{resourceDir + "/secrets/etcd-client/tls.key"}
	content, _ := json.Marshal(apiServerConfig{arguments})
	return writeFile(apiResources+apiConfigFile, content)
}

// hyperkube becomes the program that it is given, with the settings of --openshift-config as flags.
func hyperkube(args []string) error {
	var argv []string
	for _, arg := range args {
		file, isConfig := strings.CutPrefix(arg, "--openshift-config=")
		if !isConfig {
			argv = append(argv, arg)
			continue
		}
		var config apiServerConfig
		content, err := os.ReadFile(file)
		if err = errors.Join(err, json.Unmarshal(content, &config)); err != nil {
			return err
		}
		for name, values := range config.Arguments {
			argv = append(argv, "--"+name+"="+strings.Join(values, ","))
		}
	}
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, argv, os.Environ())
}
