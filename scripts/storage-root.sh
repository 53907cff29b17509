#!/usr/bin/env bash
# Builds the disk, kernel and initrd of the lab's storage host, unless they are
# cached, and points $STOWAGE_CACHE/storage-root at them. Most of the time goes
# to compiling OpenZFS, which Debian ships only as source.
#
# The root is of the machine's own Debian release, and boots with no init system. With
# GUEST=current it is of Debian 13, which has Linux 6.12 and OpenZFS 2.3, and boots with systemd.
#
# The root holds nothing but Debian's packages. Whatever this repository may
# change is handed to the machine when it boots, and costs no rebuild.
set -euo pipefail

cache=${STOWAGE_CACHE:-$HOME/.cache/stowage}
own_suite=$(. /etc/os-release && echo "$VERSION_CODENAME")

packages=(
  linux-image-amd64 linux-headers-amd64 initramfs-tools kmod udev tini busybox procps mount netbase
  zfs-dkms zfsutils-linux nfs-kernel-server nfs-common nvme-cli e2fsprogs xfsprogs
  containerd runc containernetworking-plugins iproute2 iptables nftables conntrack lvm2
)
case ${GUEST:-} in
"") suite=$own_suite ;;
current) suite=trixie packages+=(systemd systemd-sysv multipath-tools util-linux-extra) ;;
*) echo "storage-root: GUEST must be empty or current, not $GUEST" >&2 && exit 1 ;;
esac

# shellcheck disable=SC2016 # mmdebstrap sets $1 to the new root.
options=(
  --variant=apt --architectures=amd64 --include="${packages[*]}"
  --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*'
  # An initrd with only the root disk's drivers unpacks quickly under emulation.
  --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"'
  --essential-hook='printf "%s\n" MODULES=list BUSYBOX=n RESUME=none COMPRESS=gzip >"$1/etc/initramfs-tools/conf.d/lab"'
  --essential-hook='printf "%s\n" virtio_pci virtio_blk crc32c_generic ext4 >"$1/usr/share/initramfs-tools/modules.d/lab"'
  # A failed module build does not always fail its package.
  --customize-hook='ls "$1"/lib/modules/*/updates/dkms/zfs.ko* >/dev/null'
  --customize-hook='rm -rf "$1"/usr/src "$1"/usr/lib/gcc "$1"/var/lib/dkms'
)

# sources prints the machine's own Debian sources, with contrib added for OpenZFS.
sources() {
  # shellcheck disable=SC2016 # These are apt's placeholders.
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main contrib' 'Origin: Debian' 'Created-By: Packages' |
    sed "s/ $own_suite/ $suite/" | sort -u
}

build() {
  local work=$1.partial
  rm -rf "$work"
  mkdir -p "$work"
  apt-get update -qq
  sources >"$work/sources.list"
  if [[ ! -s $work/sources.list ]]; then
    echo "storage-root: apt has no Debian source, and the storage host is built from Debian's packages" >&2
    exit 1
  fi

  # In a mount namespace of its own, an interrupted build leaves nothing mounted.
  if ! nice unshare --mount mmdebstrap --mode=root "${options[@]}" "$suite" "$work/root" "$work/sources.list" &>"$work/build.log"; then
    tail -n 30 "$work/build.log" >&2
    echo "storage-root: the build failed; its log is $work/build.log" >&2
    exit 1
  fi
  cp "$work"/root/boot/vmlinuz-* "$work/vmlinuz"
  cp "$work"/root/boot/initrd.img-* "$work/initrd"
  mke2fs -q -t ext4 -d "$work/root" "$work/root.img" 8G >/dev/null
  rm -rf "$work/root" "$work/sources.list"
  mv "$work" "$1"
}

mkdir -p "$cache/storage-roots"
exec 8>"$cache/storage-roots/lock"
flock 8

built=$cache/storage-roots/$(echo "$suite ${options[*]}" | sha256sum | cut -c1-12)
if [[ ! -d $built ]]; then
  echo "storage-root: building the storage host's disk, which takes about ten minutes, once" >&2
  build "$built" 8>&-
fi
ln -sfn "$built" "$cache/storage-root"
