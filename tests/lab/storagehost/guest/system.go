package guest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// poolsMade exists once the first boot has made the pools.
const poolsMade = "/var/lib/lab-pools-made"

// shell runs lines as one script, which ends at the first that fails.
func shell(ctx context.Context, lines ...string) error {
	if output, err := exec.CommandContext(ctx, "sh", "-exc", strings.Join(lines, "\n")).CombinedOutput(); err != nil {
		return fmt.Errorf("%w:\n%s", err, output)
	}
	return nil
}

// configureNetwork joins the lab's bridge. Service addresses are routed to the
// other node, whose kube-proxy spares this one from running its own.
func configureNetwork(ctx context.Context, machine layout.Machine) error {
	commands := []string{"link set lo up", "link set eth0 up"}
	addresses := []string{layout.ClientIP}
	if machine == layout.StorageNode {
		addresses = nil
		for _, owner := range layout.Owners() {
			addresses = append(addresses, owner.Address)
		}
	}
	for _, address := range addresses {
		commands = append(commands, "address add "+address+"/24 dev eth0")
	}
	commands = append(commands,
		"route add "+layout.BridgeIP+" dev eth0",
		"route add "+layout.PodCIDR+" via "+layout.BridgeIP,
		"route add "+layout.ServiceCIDR+" via "+layout.BridgeIP,
	)
	return shell(ctx,
		"modprobe virtio_net",
		"echo "+string(machine)+" >/proc/sys/kernel/hostname",
		"echo '127.0.0.1 localhost "+string(machine)+"' >/etc/hosts",
		": >/etc/resolv.conf",
		"ip -batch - <<END\n"+strings.Join(commands, "\n")+"\nEND",
	)
}

// startStorage makes the pools at the first boot. Where there is no systemd, it also does what a
// host's services would, in their order: pools, then the exports on disk, and only then the NFS server.
func startStorage(ctx context.Context, machine layout.Machine) error {
	// The storage host is its own NFS client, and could deadlock if that client's
	// unwritten pages took the memory that the server needs to write them.
	if err := shell(ctx, "echo 134217728 >/proc/sys/vm/dirty_bytes"); err != nil {
		return err
	}
	systemd := installed("/sbin/init")
	if !systemd {
		// Without udev, /dev/zvol stays empty.
		if err := shell(ctx, "/lib/systemd/systemd-udevd --daemon >/dev/null 2>&1", "modprobe -a nfsv4 nvme-tcp"); err != nil {
			return err
		}
	}
	switch {
	case machine == layout.ClientNode:
		return nil
	case systemd:
		return createPools(ctx)
	}
	if err := shell(ctx,
		"modprobe -a zfs nfsd nvmet-tcp",
		"mount -t configfs configfs /sys/kernel/config",
		"[ ! -e "+poolsMade+" ] || { zpool import -a -N -d /dev && zfs mount -a; }",
	); err != nil {
		return err
	}
	if err := createPools(ctx); err != nil {
		return err
	}
	return shell(ctx,
		"mkdir -p /run/rpc_pipefs",
		"mount -t rpc_pipefs rpc_pipefs /run/rpc_pipefs",
		"mount -t nfsd nfsd /proc/fs/nfsd",
		"nfsdcld",
		// It fails over an export whose dataset is still locked.
		"exportfs -r || true",
		"rpc.mountd --no-nfs-version 3",
		"rpc.nfsd --no-nfs-version 3 --grace-time 15 --lease-time 15 8",
	)
}

// createPools does nothing after the first boot.
func createPools(ctx context.Context) error {
	if _, err := os.Stat(poolsMade); err == nil {
		return nil
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for i, pool := range layout.Pools() {
		// The root is the first disk, and the pools' follow in order.
		disk := fmt.Sprintf("/dev/vd%c", 'b'+i)
		group.Go(func() error {
			return shell(groupCtx, fmt.Sprintf("zpool create -f -o ashift=12 -m %s %s %s", pool.Mountpoint(), pool.Name, disk))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return shell(ctx, "touch "+poolsMade, "sync -f /")
}
