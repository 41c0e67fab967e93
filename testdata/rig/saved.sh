# Copies of a kubeadm rig, which boot faster than kubeadm can make a new one.

# copy_rig FROM TO. Image layers never change, so they are linked.
copy_rig() {
  local layers=(io.containerd.content.v1.content/blobs io.containerd.snapshotter.v1.overlayfs/snapshots) layer dir
  mkdir -p "$2"
  tar -C "$1" -c --sparse --xattrs --xattrs-include='*' --warning=no-file-ignored "${layers[@]/#/--exclude=}" \
    --exclude='./cp?/'{pid,cgroups,work/work} . | tar -C "$2" -x --xattrs --xattrs-include='*'
  for layer in "${layers[@]}"; do
    for dir in "$1"/cp?/var/lib/containerd/"$layer"; do cp -al "$dir" "$2${dir#"$1"}"; done
  done
}

freezer() { echo "$(grep /freezer/ "$RUN/$1/cgroups")/freezer.state"; }
freeze() { echo FROZEN >"$(freezer "$1")"; retry 30 grep -qx FROZEN "$(freezer "$1")"; }
thaw() { echo THAWED >"$(freezer "$1")"; }

# The hosts stand still meanwhile, so the copy is what a power cut would leave.
save() {
  [[ $KIND == kubeadm && ${1:-} =~ ^[a-z0-9-]+$ ]] || usage
  local copy=$RIG_HOME/saved/$1
  rm -rf "$copy" "$copy.tmp"
  trap 'each thaw $HOSTS' EXIT
  each freeze $HOSTS
  copy_rig "$RUN" "$copy.tmp"
  mv "$copy.tmp" "$copy"
}

load() {
  [[ -f $RIG_HOME/saved/${1:-}/cluster ]] || die "no rig was saved as '${1:-}'"
  down
  copy_rig "$RIG_HOME/saved/$1" "$RUN"
  read_cluster; make_network
  each boot $HOSTS
  await_api_servers
}
