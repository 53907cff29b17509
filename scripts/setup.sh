#!/usr/bin/env bash
# Installs what a make target needs, unless it is already there.
#
#   setup.sh linters    golangci-lint and workflowcheck
#   setup.sh generator  controller-gen
#   setup.sh programs   Kubernetes, etcd, Temporal, Helm, SeaweedFS and rclone
#   setup.sh system     the container runtime and network tools (needs root)
#   setup.sh storage    QEMU, csi-sanity, kube-network-policies, the snapshot controller and the storage host's disk (needs root)
#   setup.sh kueue      Kueue
#   setup.sh kwok       KWOK, for the benchmark of scale
#   setup.sh postgres   PostgreSQL, and the Temporal server that runs on it
#   setup.sh stores     an FTP server, and emulators of Google Cloud Storage and Azure
#   setup.sh clients    Prometheus, Cromwell, Snakemake, Sprocket and py-tes (needs root)
#   setup.sh browser    Chromium, for the dashboard's tests (needs root)
#
# Everything but Debian's packages goes under $STOWAGE_CACHE, in a folder named
# after its recipe, so a changed pin installs afresh and nothing goes stale.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${STOWAGE_CACHE:-$HOME/.cache/stowage}

say() { echo "setup: $*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }
digest() { sha256sum | cut -c1-12; }

# link NAME TARGET puts TARGET on the PATH as NAME.
link() {
  [[ $cache/bin/$1 -ef $2 ]] || ln -sfn "$2" "$cache/bin/$1"
}

# conda_env NAME ARGS... installs conda-forge packages and sets $prefix to their folder.
conda_env() {
  local name=$1
  shift
  prefix=$cache/envs/$name-$(digest <<<"$*")
  [[ -e $prefix/.complete ]] && return
  have micromamba || die "micromamba is not on the PATH; install it to get $* from conda-forge"
  say "installing $*"
  rm -rf "$prefix"
  CONDA_PKGS_DIRS=$cache/pkgs micromamba create --quiet --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "$@"
  touch "$prefix/.complete"
}

# go_tool NAME PACKAGE [MODULE] builds a program at the version that MODULE, by
# default tools, pins.
go_tool() {
  local built module=${3:-tools}
  have go || die "go is not on the PATH; install the version that go.mod names"
  # An analyzer reads only the Go release that built it, so that is part of the recipe.
  built=$cache/tools/$1-$({ go env GOVERSION; cat "$module/go.mod"; } | digest)
  if [[ ! -x $built ]]; then
    say "building $1"
    CGO_ENABLED=0 go -C "$module" build -o "$built.partial" "$2"
    mv "$built.partial" "$built"
  fi
  link "$1" "$built"
}

apt_install() {
  (($#)) || return 0
  have apt-get || die "apt-get is not on the PATH; install your system's equivalent of: $*"
  ((EUID == 0)) || die "root is needed to run: apt-get install $*"
  say "installing $*"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

setup_linters() {
  conda_env linters golangci-lint=2.12.2
  link golangci-lint "$prefix/bin/golangci-lint"
  go_tool workflowcheck go.temporal.io/sdk/contrib/tools/workflowcheck
}

setup_generator() {
  go_tool controller-gen sigs.k8s.io/controller-tools/cmd/controller-gen tools/generator
}

setup_programs() {
  conda_env programs kubernetes-{server,node,client}=1.34.3 kubernetes-helm=4.2.0 \
    temporalio-cli=1.7.0 seaweedfs=4.18 rclone=1.73.3
  local name
  for name in kube-{apiserver,controller-manager,scheduler,proxy} kubelet kubectl helm temporal weed rclone; do
    link "$name" "$prefix/bin/$name"
  done
  # The packaged releases of etcd are too old for this API server's watches.
  go_tool etcd go.etcd.io/etcd/server/v3
}

# Programs are looked for, not packages: a containerd from elsewhere serves as
# well, and Debian's would displace it.
setup_system() {
  ((EUID == 0)) || die "the lab needs root, to make namespaces and run containers"
  local missing=()
  have containerd || missing+=(containerd)
  have runc || missing+=(runc)
  have ip || missing+=(iproute2)
  have iptables || missing+=(iptables)
  have nsenter || missing+=(util-linux)
  have fusermount3 || missing+=(fuse3)
  [[ -x /usr/lib/cni/bridge ]] || missing+=(containernetworking-plugins)
  [[ -e /etc/ssl/certs/ca-certificates.crt ]] || missing+=(ca-certificates)
  have mkfs.xfs || missing+=(xfsprogs)
  # The lab's images hold no C library, and ldd succeeds only on a dynamic program.
  if ! have busybox || ldd "$(command -v busybox)" &>/dev/null; then
    missing+=(busybox-static)
  fi
  apt_install "${missing[@]}"
}

setup_storage() {
  ((EUID == 0)) || die "building the storage host needs root"
  local missing=()
  have qemu-system-x86_64 || missing+=(qemu-system-x86)
  have qemu-img || missing+=(qemu-utils)
  have mmdebstrap || missing+=(mmdebstrap)
  have mke2fs || missing+=(e2fsprogs)
  apt_install "${missing[@]}"
  go_tool csi-sanity github.com/kubernetes-csi/csi-test/v5/cmd/csi-sanity tools/csi-sanity
  go_tool kube-network-policies sigs.k8s.io/kube-network-policies/cmd tools/network-policies
  snapshot_controller
  scripts/storage-root.sh
}

# snapshot_controller builds Kubernetes' snapshot controller, and copies its CRDs from its source.
snapshot_controller() {
  local project=github.com/kubernetes-csi/external-snapshotter crds source
  go_tool snapshot-controller $project/v8/cmd/snapshot-controller tools/snapshotter
  crds=$cache/tools/snapshot-crds-$(digest <tools/snapshotter/go.mod)
  if [[ ! -d $crds ]]; then
    go -C tools/snapshotter mod download $project/client/v8
    source=$(go -C tools/snapshotter list -m -f '{{.Dir}}' $project/client/v8)
    install -D -m 644 -t "$crds.partial" "$source"/config/crd/snapshot.storage.k8s.io_*.yaml
    mv "$crds.partial" "$crds"
  fi
  ln -sfn "$crds" "$cache/snapshot-crds"
}

setup_kueue() {
  go_tool kueue sigs.k8s.io/kueue/cmd/kueue tools/kueue
  # The tests read its CRDs from its source.
  go -C tools/kueue mod download sigs.k8s.io/kueue
}

setup_kwok() {
  go_tool kwok sigs.k8s.io/kwok/cmd/kwok tools/kwok
}

setup_postgres() {
  have openssl || apt_install openssl
  conda_env postgres postgresql=18.6
  local name
  for name in initdb postgres pg_isready; do
    link "$name" "$prefix/bin/$name"
  done
  go_tool temporal-server go.temporal.io/server/cmd/server tools/temporal
  go_tool temporal-sql-tool go.temporal.io/server/cmd/tools/sql tools/temporal
}

setup_stores() {
  go_tool fake-gcs-server github.com/fsouza/fake-gcs-server tools/gcs
  # Later versions of Python lack a module that it imports.
  conda_env ftp pyftpdlib=2.2.0 python=3.11
  link ftp-python "$prefix/bin/python"

  have npm || apt_install npm
  prefix=$cache/envs/azurite-$(digest <tools/azurite/package-lock.json)
  if [[ ! -e $prefix/.complete ]]; then
    say "installing azurite"
    mkdir -p "$prefix"
    cp tools/azurite/package{,-lock}.json "$prefix"
    npm ci --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel=error >/dev/null
    touch "$prefix/.complete"
  fi
  link azurite-blob "$prefix/node_modules/.bin/azurite-blob"
}

# unpack_snakemake MODULES unpacks Debian's Snakemake with only what it imports, since
# installing it takes 700 MB. MODULES is the folder with py-tes, which Debian lacks.
unpack_snakemake() {
  local deb dir packages=(snakemake python3-{appdirs,configargparse,connection-pool,datrie,humanfriendly}
    python3-{pkg-resources,retry,smart-open,stopit,tabulate,throttler,toposort,wrapt,yaml})
  [[ -x /usr/bin/python3 ]] || apt_install python3
  dir=$cache/envs/snakemake-$({ /usr/bin/python3 -V; echo "$1" "${packages[@]}"; } | digest)
  if [[ ! -x $dir/bin/python ]]; then
    have apt-get || die "apt-get is not on the PATH; it is needed to download Debian's snakemake"
    say "unpacking snakemake"
    rm -rf "$dir"
    mkdir -p "$dir/bin"
    apt-get update -qq
    (cd "$dir" && apt-get download -qq -o APT::Sandbox::User=root "${packages[@]}")
    for deb in "$dir"/*.deb; do dpkg-deb --extract "$deb" "$dir"; done
    # -S hides the system's modules, so that every machine has the same ones.
    printf '#!/bin/sh\nPYTHONPATH=%q exec /usr/bin/python3 -S "$@"\n' \
      "$dir/usr/lib/python3/dist-packages:$1" >"$dir/bin/python"
    chmod +x "$dir/bin/python"
  fi
  link snakemake-python "$dir/bin/python"
}

setup_clients() {
  conda_env prometheus prometheus=2.34.0
  link prometheus "$prefix/bin/prometheus"

  conda_env py-tes py-tes=0.4.2
  link tes-python "$prefix/bin/python"
  unpack_snakemake "$prefix"/lib/python3.??/site-packages

  conda_env sprocket sprocket=0.17.1
  link sprocket "$prefix/bin/sprocket"

  have java || apt_install default-jre-headless
  conda_env cromwell --no-deps cromwell=89
  # The package's own launcher wants the Python and Java that --no-deps leaves out.
  if [[ ! -x $prefix/launch ]]; then
    # shellcheck disable=SC2016 # The launcher expands these, not this script.
    printf '#!/usr/bin/env bash\nexec java -Xmx1g $JAVA_OPTS -jar %q "$@"\n' \
      "$prefix/share/cromwell/cromwell.jar" >"$prefix/launch"
    chmod +x "$prefix/launch"
  fi
  link cromwell "$prefix/launch"
}

setup_browser() {
  have chromium || apt_install chromium fonts-dejavu-core
}

mkdir -p "$cache/bin"
# Checkouts share the cache, and make may run several groups at once.
exec 9>"$cache/setup.lock"
flock 9

for group in "$@"; do
  declare -F "setup_$group" >/dev/null || die "unknown group $group; choose from linters, generator, programs, system, storage, kueue, kwok, postgres, stores, clients and browser"
  "setup_$group" 9>&-
done
