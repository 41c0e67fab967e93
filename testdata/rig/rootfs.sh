# The Debian root file system that every host has beneath its own changes.

fetch_root_file_system() {
  local sources=()
  [[ ! -f /etc/apt/sources.list.d/debian.sources ]] || sources=(/etc/apt/sources.list.d/debian.sources)
  # In a mount namespace of its own, so that an interruption leaves nothing mounted in the cache.
  unshare -m mmdebstrap --quiet --variant=minbase \
    --include=systemd,systemd-sysv,dbus,openssh-server,sudo,containerd,runc,iproute2,iptables,procps,curl \
    bookworm "$CACHE/tmp/rootfs" "${sources[@]}"
  mv "$CACHE/tmp/rootfs" "$CACHE/rootfs"
}

configure_root_file_system() {
  local root=$CACHE/rootfs
  install "$CACHE"/k8s/bin/{kubelet,kubeadm,kubectl} "$root/usr/local/bin/"
  chroot "$root" sh -ec 'id ops >/dev/null 2>&1 || useradd -m -u 1000 -s /bin/bash -p "*" ops; id etcd >/dev/null 2>&1 || useradd -r etcd'
  echo 'ops ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/ops"
  rm -f "$root"/etc/ssh/ssh_host_*; : >"$root/etc/resolv.conf"; : >"$root/etc/machine-id"
  cat >"$root/etc/containerd/config.toml" <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "rig.invalid/pause:3.10.1"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
TOML
  cat >"$root/etc/systemd/system/kubelet.service" <<'UNIT'
[Unit]
After=containerd.service
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
UNIT
  # These units would change kernel settings that the hosts share with this machine.
  chroot "$root" systemctl -q mask systemd-{sysctl,binfmt,modules-load,remount-fs,random-seed,pstore}.service \
    {console-getty,getty-static}.service getty.target sys-kernel-{debug,tracing,config}.mount proc-sys-fs-binfmt_misc.automount \
    {apt-daily,apt-daily-upgrade,fstrim,e2scrub_all}.timer e2scrub_reap.service systemd-journald-audit.socket
  mkdir -p "$root/etc/systemd/system/containerd.service.d"
  printf '[Service]\nExecStartPre=\nOOMScoreAdjust=0\nLimitNOFILE=4096\nLimitNPROC=\nLimitCORE=0\n' >"$root/etc/systemd/system/containerd.service.d/rig.conf"
  touch "$root/.ready"
}
