apiVersion: v1
kind: Pod
metadata: {name: {{.Role}}, namespace: openshift-{{.Role}}}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
    - name: {{.Role}}
      image: {{.Image}}
      command: [/bin/bash, -euxo, pipefail, -c]
      args: ["exec hyperkube {{.Role}}{{range .Flags}} '{{.}}'{{end}}"]
      env: [{{template "path"}}]
      volumeMounts: [{name: config, mountPath: /etc/kubernetes}, {{template "mounts"}}]
  volumes: [{name: config, hostPath: {path: /etc/kubernetes}}, {{template "volumes"}}]
