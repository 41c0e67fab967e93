apiVersion: v1
kind: Pod
metadata: {name: kube-apiserver, namespace: openshift-kube-apiserver}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
    - name: kube-apiserver
      image: {{.Image}}
      command: [/bin/bash, -ec]
      args: ["exec hyperkube kube-apiserver --openshift-config=/etc/kubernetes/static-pod-resources/configmaps/config/config.yaml"]
      env: [{{template "path"}}]
      volumeMounts: [
        {name: resource-dir, mountPath: /etc/kubernetes/static-pod-resources},
        {name: pki, mountPath: /etc/kubernetes/pki}, {{template "mounts"}}]
  volumes: [
    {name: resource-dir, hostPath: {path: /etc/kubernetes/static-pod-resources/kube-apiserver-pod-{{.Revision}}}},
    {name: pki, hostPath: {path: /etc/kubernetes/pki}}, {{template "volumes"}}]
