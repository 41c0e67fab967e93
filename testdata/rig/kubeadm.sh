# Control-plane hosts made by kubeadm, with etcd as a static pod.

provision_kubeadm() {
  retry 60 on "$1" ctr version
  on "$1" sh -ec 'for image in /images/pause-* /images/kube-*-"$1".tar /images/etcd-"$2"-0.tar; do
    ctr -n k8s.io images import "$image" >/dev/null; done' sh "v$K8S" "$(etcd_version "$MINOR")"
}

kubeadm_config() {
  cat <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $NET.11}
certificateKey: $1
bootstrapTokens: [{token: abcdef.0123456789abcdef}]
skipPhases: [preflight, addon]
timeouts: {kubeletHealthCheck: 30s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$K8S
imageRepository: rig.invalid
controlPlaneEndpoint: api:6443
etcd: {local: {imageTag: $(etcd_version "$MINOR")-0}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
resolvConf: /etc/resolv.conf
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
featureGates: {KubeletInUserNamespace: true}
YAML
}

kubeadm() { on "$1" kubeadm "${@:2}" >"$RUN/$1/kubeadm.log" 2>&1 || die "kubeadm failed on $1: $(tail -n 20 "$RUN/$1/kubeadm.log")"; }

up_kubeadm() {
  local host key
  key=$(openssl rand -hex 32)
  for host in $HOSTS; do on "$host" systemctl -q enable kubelet; done
  kubeadm_config "$key" | put cp1 /root/kubeadm.yaml
  kubeadm cp1 init --config /root/kubeadm.yaml --upload-certs
  for host in ${HOSTS#cp1}; do
    kubeadm "$host" join api:6443 --control-plane --certificate-key "$key" --token abcdef.0123456789abcdef \
      --discovery-token-unsafe-skip-ca-verification --apiserver-advertise-address "$(address "$host")" --ignore-preflight-errors=all
    on "$host" sed -i "s/.* api\$/$(address "$host") api/" /etc/hosts # stands in for the load balancer
  done
  on cp1 cat /etc/kubernetes/admin.conf >"$RUN/admin.conf"
  on cp1 cat /etc/kubernetes/pki/etcd/ca.crt >"$RUN/ca.crt"
  on cp1 cat /etc/kubernetes/pki/apiserver-etcd-client.crt >"$RUN/client.crt"
  on cp1 cat /etc/kubernetes/pki/apiserver-etcd-client.key >"$RUN/client.key"
  await_api_servers
}

await_api_servers() {
  local host
  for host in $HOSTS; do retry 180 kubectl "$host" --request-timeout 5s get --raw /readyz; done
}

crash_kubeadm() { on "$1" sh -ec 'for pid in $(pidof etcd); do kill -9 "$pid"; done'; }

logs_kubeadm() {
  on "$1" sh -c 'ls -lA /etc/kubernetes/manifests
    for pod in etcd kube-apiserver; do ls -t /var/log/pods/*/$pod/*.log 2>/dev/null | head -n 1 | xargs -r tail -v -n 15; done
    journalctl -q --no-pager -n 15 -u kubelet
    journalctl -q --no-pager -n 30 -u etcd-operator -u etcd-installer'
}
