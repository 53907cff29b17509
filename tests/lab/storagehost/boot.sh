#!/bin/sh
# The storage host's first process. It does only what must precede the
# supervisor; an init system would take minutes under emulation.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm /run/lock
mount -t tmpfs tmpfs /dev/shm
mount --make-rshared /

cp "${0%/*}/lab-guest" /usr/local/bin/lab-guest
# tini reaps orphans, such as containerd's shims.
exec tini -- /usr/local/bin/lab-guest
