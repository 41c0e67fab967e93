package manifests

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestWhereSettingsComeFrom(t *testing.T) {
	const run, dropIns = "ExecStart=/bin/etcd", etcdUnit + ".d/"
	inPod := func(container string) tree { return tree{etcdPod: podWith(container)} }
	inUnit := func(lines ...string) tree { return tree{etcdUnit: service(lines...)} }
	inEnv := func(content string) tree {
		return inUnit(run, "EnvironmentFile="+etcdEnv).with(tree{etcdEnv: content})
	}
	elsewhere := tree{"/pods/x": podWith("command: [etcd, --name=a]"), etcdPod: podWith("command: [etcd, --name=no]")}
	kubelet := func(flags string) tree {
		return elsewhere.with(tree{"/etc/systemd/system/node.service": service("ExecStart=/bin/kubelet " + flags)})
	}
	for name, test := range map[string]struct {
		files tree
		want  string // name, data directory and WAL directory
	}{
		"flag spellings":     {inPod("command: [/bin/etcd, -name, no, --pre-vote]\nargs: [--name, a, -data-dir=/data/x]"), "a /host/x "},
		"entry point":        {inPod("image: r/etcd-amd64:v3.5.1@sha256:00\nargs: [--name=a]"), "a /host/a.etcd "},
		"references":         {inPod("command: [etcd, '--name=$(B)$$(A)$(C)']\nenv: [{name: A, value: a}, {name: B, value: $(A)b}]"), "ab$(A)$(C) /host/ab$(A)$(C).etcd "},
		"pod variables":      {inPod("command: [etcd]\nenv: [{name: ETCD_NAME, value: a}, {name: ETCD_WAL_DIR, value: /data/w}]"), "a /host/a.etcd /host/w"},
		"pod config file":    {inPod("command: [etcd, --config-file=/data/c]").with(tree{"/host/c": "name: a"}), "a /host/a.etcd "},
		"longest mount":      {inPod("command: [etcd, --data-dir=/v/l/e]\nvolumeMounts: [{name: d, mountPath: /v/l/, subPath: s}, {name: d, mountPath: /v}, {name: x, mountPath: /v/l/ee}]"), "default /host/s/e "},
		"mounted log":        {inPod("command: [etcd, --data-dir=/e]\nvolumeMounts: [{name: d, mountPath: /e, subPath: e}, {name: d, mountPath: /e/member/wal, subPath: w}]"), "default /host/e /host/w"},
		"merge key":          {inPod("x: &x {command: [etcd, --name=a]}\n<<: *x"), "a /host/a.etcd "},
		"kubelet flag":       {kubelet("--pod-manifest-path /pods --config=/k").with(tree{"/k": "staticPodPath: /none"}), "a /host/a.etcd "},
		"kubelet config":     {kubelet("--config=/k").with(tree{"/k": "staticPodPath: pods/x"}), "a /host/a.etcd "},
		"kubelet drop-in":    {kubelet("--config=/k --config-dir=/k.d").with(tree{"/k": "staticPodPath: /none", "/k.d/1.conf": "staticPodPath: /pods"}), "a /host/a.etcd "},
		"pod over leftover":  {inPod("command: [etcd, --name=a]").with(inUnit(run)), "a /host/a.etcd "},
		"pod over masked":    {inPod("command: [etcd, --name=a]").with(tree{etcdUnit + " -> /dev/null": "", enabled("etcd.service"): ""}), "a /host/a.etcd "},
		"unit over leftover": {tree{vendor: service(run), "/etc/systemd/system/db.service": service(run + " --name=a"), enabled("db.service"): ""}, "a /a.etcd "},
		"search order":       {inUnit(run + " --name=a").with(tree{vendor: service(run + " --name=no")}), "a /a.etcd "},
		"linked unit":        {tree{"/opt/e.service": service(run + " --name=%N"), etcdUnit + " -> /opt/e.service": ""}, "etcd /etcd.etcd "},
		"prefixes":           {inUnit("ExecStart=-@/bin/etcd other --name=a"), "a /a.etcd "},
		"no expansion":       {inUnit("ExecStart=:/bin/etcd --name=${A}"), "${A} /${A}.etcd "},
		"launcher":           {inUnit("ExecStart=/bin/ionice -c2 -n 0 /bin/etcd-v3.5.1 --name=a"), "a /a.etcd "},
		"quotes":             {inUnit(run + ` --name="a \"b\x21" '--data-dir=/c d'`), `a "b! /c d `},
		"unit variables":     {inUnit(`Environment="A=--name 'a b'" B=/d\se`, run+" $A $NONE --data-dir=${B}/$B/$$%%"), "a b /d e/$B/$% "},
		"last backslash":     {inUnit(`Environment=A=a\\`, run+" --name $A"), "a /a.etcd "},
		"reset":              {inUnit(run, "Environment=ETCD_DATA_DIR=/no", "Environment=", "Environment=ETCD_NAME=a"), "a /a.etcd "},
		"unset":              {inUnit(run, "UnsetEnvironment=ETCD_NAME", "Environment=ETCD_NAME=no"), "default /default.etcd "},
		"other section":      {inUnit(run, "[Install]", "Environment=ETCD_NAME=no"), "default /default.etcd "},
		"home":               {inUnit(run, "User=e", "WorkingDirectory=-~").with(tree{"/etc/passwd": "e:x:9:9::/h:/bin/false\n"}), "default /h/default.etcd "},
		"state directory":    {inUnit("StateDirectory=e", run+" --data-dir ${STATE_DIRECTORY} --wal-dir %S/w"), "default /var/lib/e /var/lib/w"},
		"file over unit":     {inUnit(run, "EnvironmentFile=/e/*.env", "EnvironmentFile=-/none", "Environment=ETCD_NAME=no").with(tree{"/e/1.env": "ETCD_NAME=no", "/e/2.env": "ETCD_NAME=a"}), "a /a.etcd "},
		"env quoting":        {inEnv("; x=\"\n ETCD_NAME = 'a\\' \"$b\\\"\" \nETCD_DATA_DIR=/d\\\ne # f \nexport ETCD_WAL_DIR=/no"), `a\$b" /de # f `},
		"config by variable": {inEnv("ETCD_CONFIG_FILE=/c\nETCD_NAME=no").with(tree{"/c": `{"Name": "a", "quota-backend-bytes": 8e+09, "x": "\ud83d\ude00"}`}), "a /a.etcd "},
		"drop-ins": {inUnit(run + " --name=no").with(tree{
			vendor + ".d/20-b.conf":                   service("Environment=ETCD_DATA_DIR=/d"),
			dropIns + "10-a.conf":                     service("ExecStart=", run, "Environment=ETCD_DATA_DIR=/no"),
			vendor + ".d/10-a.conf":                   service("Environment=ETCD_WAL_DIR=/no"),
			"/etc/systemd/system/service.d/30-c.conf": service("Environment=ETCD_NAME=a"),
			vendor + ".d/40-d.conf":                   service("Environment=ETCD_NAME=no"),
			dropIns + "40-d.conf -> /dev/null":        "",
			dropIns + "50-e.conf.bak":                 service("Environment=ETCD_NAME=no"),
			dropIns + "99-requorum-fence.conf":        service("ExecStart=", "ExecStart=/bin/false"),
		}), "a /d "},
	} {
		t.Run(name, func(t *testing.T) {
			e := discover(t, test.files.host(t)).Etcd
			equal(t, test.want, e.Name+" "+e.DataDir+" "+e.WALDir)
		})
	}
}

func TestNoEtcd(t *testing.T) {
	withoutPod := sample(t, "kubeadm")
	delete(withoutPod, etcdPod)
	for name, files := range map[string]tree{
		"empty host":  {},
		"look-alikes": withoutPod,
		"masked":      {vendor: service("ExecStart=/bin/etcd"), etcdUnit + " -> /dev/null": ""},
		"gateway":     {etcdUnit: service("ExecStart=/bin/etcd gateway start")},
		"link loop":   {"/etc/systemd/system/a.service -> b.service": "", "/etc/systemd/system/b.service -> a.service": ""},
		"backup":      {"/etc/systemd/system/b.service": service("ExecStart=/bin/docker run r/etcd:3 etcdctl snapshot save /b")},
	} {
		t.Run(name, func(t *testing.T) {
			host, err := Discover(files.host(t))
			must(t, err)
			equal(t, nil, host.Etcd)
		})
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	doubling := "command: [etcd]\nenv:\n- {name: A, value: aa}"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		doubling += "\n- {name: A, value: $(A)$(A)}"
	}
	withEnv := tree{etcdUnit: service("ExecStart=/bin/etcd", "EnvironmentFile="+etcdEnv)}
	script := "command: [/bin/sh, -c, \"set -e\\nexec nice -n -19 ionice -c2 -n0 etcd \\\\\\n --logger=zap || true\"]"
	for name, test := range map[string]struct {
		files       tree
		want        string
		unsupported bool
	}{
		"k3s":                {tree{"/var/lib/rancher/k3s/server/db/etcd/name": ""}, "k3s server --cluster-reset", true},
		"RKE2":               {tree{enabled("rke2-server.service"): ""}, "rke2 server --cluster-reset", true},
		"Talos":              {tree{"/etc/os-release": "NAME=\"Talos\"\nID=talos\n"}, "talosctl bootstrap", true},
		"script in pod":      {tree{etcdPod: podWith(script)}, "through a script", true},
		"script in image":    {tree{etcdPod: podWith("command: [/start.sh, --listen-peer-urls=http://a:1]")}, "through a script", true},
		"shell in unit":      {tree{vendor: service(`ExecStart=/bin/bash -c "GOMAXPROCS=$(nproc) /bin/etcd --name=a"`)}, "through a script", true},
		"env launcher":       {tree{etcdUnit: service("ExecStart=/bin/env ETCD_NAME=a etcd")}, "through a script", true},
		"docker wrapper":     {sample(t, "kubespray").with(tree{"/usr/local/bin/etcd": "#!/bin/bash\n/usr/bin/docker run \\\n --env-file=/etc/etcd.env r/etcd:v3.5.1 \\\n /usr/local/bin/etcd \"$@\"\n"}), "etcd_deployment_type: host", true},
		"chroot":             {tree{etcdUnit: service("ExecStart=/bin/etcd", "RootDirectory=/jail")}, "RootDirectory=", true},
		"valueFrom":          {tree{etcdPod: podWith("command: [etcd, --name=$(N)]\nenv: [{name: N, valueFrom: {fieldRef: {}}}]")}, "name depends on a valueFrom", true},
		"two pods":           {tree{etcdPod: podWith("command: [etcd]"), etcdPod + "2": strings.Replace(podWith("command: [etcd]"), "name: etcd", "name: events", 1)}, `"manifest: ` + etcdPod, false},
		"main disabled":      {tree{etcdUnit: service("ExecStart=/bin/etcd"), "/etc/systemd/system/ev.service": service("ExecStart=/bin/etcd --name=ev --listen-client-urls=http://a:2383"), enabled("ev.service"): ""}, "more than one etcd", false},
		"data in the pod":    {tree{etcdPod: podWith("command: [etcd, --data-dir=/database]")}, "not on a hostPath", false},
		"broken manifest":    {tree{etcdPod: "kind: Pod\n\tspec: {"}, "etcd.yaml: yaml: line 2", false},
		"alias bomb":         {tree{etcdPod: bomb}, "limit of 100000 values", false},
		"alias cycle":        {tree{etcdPod: "a: &a [*a]"}, "limit of 100 levels", false},
		"variable bomb":      {tree{etcdPod: podWith(doubling)}, "limit of 4 MiB", false},
		"unit bomb":          {tree{etcdUnit: service("Environment=A="+strings.Repeat("a", 1e5), "ExecStart=/bin/etcd "+strings.Repeat("${A} ", 1e3))}, "limit of 4 MiB", false},
		"masked but enabled": {tree{etcdUnit: "", enabled("etcd.service"): ""}, "systemctl unmask etcd.service", false},
		"long path":          {tree{etcdUnit: service("ExecStart=/bin/etcd", "EnvironmentFile="+strings.Repeat("/*", 400_000))}, "file name too long", false},
		"large file":         {withEnv.with(tree{etcdEnv: strings.Repeat("#", 1<<20+1)}), "limit of 1 MiB", false},
		"no env file":        {withEnv, "line 3: read /etc/etcd.env: no such file", false},
		"UTF-16 env file":    {withEnv.with(tree{etcdEnv: "\xff\xfeA\x00"}), "save it as UTF-8", false},
		"hidden data dir":    {withEnv.with(tree{etcdEnv: "\uFEFFETCD_DATA_DIR=/d"}), "systemd ignores its first line", false},
		"open quote":         {tree{etcdUnit: service(`ExecStart=/bin/etcd "--name`)}, "line 2: a quote", false},
		"two commands":       {tree{etcdUnit: service("ExecStart=/bin/etcd", "ExecStart=/bin/etcd")}, "a second ExecStart=", false},
		"bad URL":            {tree{etcdUnit: service("ExecStart=/bin/etcd --listen-peer-urls=10.0.0.1")}, "listen-peer-urls", false},
		"bad switch":         {withEnv.with(tree{etcdEnv: "ETCD_FORCE_NEW_CLUSTER=yes"}), "must be true or false", false},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Discover(test.files.host(t))
			wantError(t, err, test.want)
			equal(t, test.unsupported, errors.Is(err, errUnsupported))
		})
	}
}

func TestPipeInTheManifestDirectoryDoesNotBlock(t *testing.T) {
	s := sample(t, "kubeadm").host(t)
	must(t, syscall.Mkfifo(s.root+"/etc/kubernetes/manifests/pipe", 0o600))
	equal(t, "cp1", discover(t, s).Etcd.Name)
}

func TestNamedManifest(t *testing.T) {
	files := sample(t, "kubeadm")
	s := files.with(tree{etcdPod + ".new": strings.ReplaceAll(files[etcdPod], "cp1", "new")}).host(t)
	s.Manifest = etcdPod + ".new"
	e := discover(t, s).Etcd
	equal(t, "new", e.Name)
	equal(t, Service{Kind: StaticPod, Path: s.Manifest, Duplicates: []string{etcdPod}}, e.Service)
	s.Manifest = "/none.yaml"
	_, err := Discover(s)
	wantError(t, err, "read /none.yaml: no such file")
}

func TestParkedManifestsStayWhereTheyWere(t *testing.T) {
	const scheduler = "/etc/kubernetes/manifests/kube-scheduler.yaml"
	files := sample(t, "kubeadm")
	files["/etc/kubernetes/s.yaml"], files[scheduler+" -> ../s.yaml"] = files[scheduler], ""
	delete(files, scheduler)
	s := files.with(tree{etcdPod + ".bak": files[etcdPod], "/var/parked/keep": ""}).host(t)
	host := discover(t, s)
	want, err := Rewrite(s, *host.Etcd, pair)
	must(t, err)

	s.Parked = map[string]string{etcdPod: "/var/parked/1", etcdPod + ".bak": "/var/parked/2", scheduler: "/var/parked/3"}
	for original, now := range s.Parked {
		equal(t, host, discover(t, s))
		must(t, os.Rename(s.root+original, s.root+now))
	}
	equal(t, host, discover(t, s))
	got, err := Rewrite(s, *host.Etcd, pair)
	must(t, err)
	equal(t, want, got)
}

func BenchmarkDiscoverAmong500Units(b *testing.B) {
	files := sample(b, "kubespray")
	for i := range 500 {
		files[fmt.Sprintf("/usr/lib/systemd/system/u%d.service", i)] = service(strings.Repeat("# a comment\n", 80), "ExecStart=/bin/true")
	}
	s := Search{root: b.TempDir()}
	files.writeTo(b, s.root)
	for b.Loop() {
		discover(b, s)
	}
}
