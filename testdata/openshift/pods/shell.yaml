{{/* The rig's images hold one program each, so the pods borrow the host's shell and tools. */}}
{{define "path"}}{name: PATH, value: "/usr/local/bin:/bin:/usr/bin"}{{end}}
{{define "mounts"}}{name: bin, mountPath: /bin}, {name: tools, mountPath: /usr/bin}, {name: libraries, mountPath: /lib/x86_64-linux-gnu}{{end}}
{{define "volumes"}}{name: bin, hostPath: {path: /opt/openshift}}, {name: tools, hostPath: {path: /usr/bin}}, {name: libraries, hostPath: {path: /usr/lib/x86_64-linux-gnu}}{{end}}
