#!/bin/sh
# A machine's first process, which is given the machine's name. It hands over to
# systemd if the root has that, and otherwise straight to the lab's supervisor.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root

cp "${0%/*}/lab-guest" /usr/local/bin/lab-guest
echo "options zfs zfs_arc_max=536870912" >/etc/modprobe.d/lab.conf

# These rules run programs for each Pod's interface, NFS mount and disk.
mkdir -p /run/udev/rules.d
for rules in /lib/udev/rules.d/*net* /lib/udev/rules.d/*nfs* /lib/udev/rules.d/*sg3*; do : >"/run/udev/rules.d/${rules##*/}"; done

if [ -e /sbin/init ]; then
  echo "$1" >/etc/hostname
  printf '%s\n' zfs nfsv4 nvmet-tcp nvme-tcp >/etc/modules-load.d/lab.conf
  mkdir -p /etc/nfs.conf.d /run/systemd/system/multi-user.target.wants /run/systemd/system/zfs-import.target.wants
  printf '%s\n' '[nfsd]' grace-time=15 lease-time=15 >/etc/nfs.conf.d/lab.conf
  printf '%s\n' '[Unit]' 'After=zfs.target nfs-server.service' \
    '[Service]' "ExecStart=/usr/local/bin/lab-guest $1" Environment=HOME=/root Delegate=yes TasksMax=infinity StandardError=journal+console \
    >/run/systemd/system/lab-guest.service
  # The supervisor runs containerd, so that a test can stop it.
  for unit in containerd.service getty.target timers.target; do ln -s /dev/null "/run/systemd/system/$unit"; done
  ln -s ../lab-guest.service /run/systemd/system/multi-user.target.wants/
  ln -s /lib/systemd/system/zfs-import-scan.service /run/systemd/system/zfs-import.target.wants/
  exec /sbin/init
fi

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm /run/lock
mount -t tmpfs tmpfs /dev/shm
mount --make-rshared /

# tini reaps orphans, such as containerd's shims.
exec tini -- /usr/local/bin/lab-guest "$1"
