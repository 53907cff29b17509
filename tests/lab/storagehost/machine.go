package storagehost

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
)

//go:embed boot.sh
var bootScript []byte

func (h *Host) tap() string { return string(h.machine) + "0" }

func (h *Host) consoleLog() string { return layout.Log(string(h.machine) + "-console") }

func (h *Host) pools() []Pool {
	if h.machine == layout.ClientNode {
		return nil
	}
	return layout.Pools()
}

func poolDisk(pool Pool) string { return filepath.Join(layout.Storage, pool.Name+".img") }

// createDisks gives the machine a copy-on-write view of the cached root, and
// an empty sparse disk for each pool.
func (h *Host) createDisks(ctx context.Context) error {
	for _, pool := range h.pools() {
		if err := errors.Join(os.WriteFile(poolDisk(pool), nil, 0o600), os.Truncate(poolDisk(pool), pool.Size)); err != nil {
			return err
		}
	}
	return h.inLab(ctx, "qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", layout.StorageRoot+"/root.img", h.machine.File("root.qcow2"))
}

// connect adds only routes to the bridge: the CNI plugin refuses a bridge that
// has a second address.
func (h *Host) connect(ctx context.Context) error {
	tap := h.tap()
	return h.inLab(ctx, "sh", "-ec", strings.Join([]string{
		"ip link show " + tap + " || ip tuntap add " + tap + " mode tap",
		"ip link set " + tap + " master " + layout.BridgeName + " up",
		"ip route replace " + layout.StorageCIDR + " dev " + layout.BridgeName,
		"ip route replace " + h.machine.PodCIDR() + " via " + h.machine.IP(),
	}, "\n"))
}

// powerOn starts QEMU, which leaves itself to the lab's init. It emulates the
// processor, since many CI machines have no KVM or one under which a guest hangs.
func (h *Host) powerOn(ctx context.Context) error {
	const root = layout.StorageRoot
	mac := fmt.Sprintf("52:54:00:00:00:%02x", netip.MustParseAddr(h.machine.IP()).As4()[3])
	argv := []string{
		"qemu-system-x86_64", "-daemonize", "-nodefaults", "-display", "none",
		"-accel", "tcg", "-smp", "2", "-m", "4096",
		"-kernel", root + "/vmlinuz", "-initrd", root + "/initrd", "-append", h.kernelCommandLine(),
		"-serial", "file:" + h.consoleLog(),
		"-qmp", "unix:" + h.machine.File("monitor.sock") + ",server=on,wait=off",
		"-netdev", "tap,id=lab,script=no,downscript=no,ifname=" + h.tap(),
		"-device", "virtio-net-pci,netdev=lab,romfile=,mac=" + mac,
		"-device", "virtio-rng-pci",
		"-virtfs", "local,mount_tag=lab,security_model=passthrough,multidevs=remap,path=" + layout.Root,
	}
	// A power cut resets the guest but not QEMU, so flushing would protect nothing.
	const drive = "if=virtio,cache=unsafe,discard=unmap,"
	argv = append(argv, "-drive", drive+"format=qcow2,file="+h.machine.File("root.qcow2"))
	for _, pool := range h.pools() {
		argv = append(argv, "-drive", drive+"format=raw,file="+poolDisk(pool))
	}
	return h.inLab(ctx, argv...)
}

// kernelCommandLine mounts the lab's folder and runs the boot script in it, so
// that the cached root need hold nothing of this repository.
func (h *Host) kernelCommandLine() string {
	init := strings.Join([]string{
		"/sbin/modprobe -a 9pnet_virtio 9p",
		"mkdir -p " + layout.Root,
		"mount -t 9p -o trans=virtio,msize=512000 lab " + layout.Root,
		"exec sh " + layout.StorageBoot + " " + string(h.machine),
	}, " && ")
	// On a busy host the kernel would distrust the TSC, and turn to a clock that
	// is very slow to emulate. QEMU keeps translated code by its address, so with
	// norandmaps a program starts three times as fast.
	return "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off tsc=reliable no_timer_check nowatchdog " +
		`cryptomgr.notests init_on_alloc=0 norandmaps init=/bin/sh -- -c "` + init + `"`
}

// resetIfHung starts a boot again if it hangs, until ctx ends. With two processors, QEMU can keep a stale
// translation of code that the kernel patches as it loads modules. Both then trap for ever.
func (h *Host) resetIfHung(ctx context.Context) {
	stalls := func() int {
		console, _ := os.ReadFile(h.consoleLog())
		return bytes.Count(console, []byte("kthread starved"))
	}
	seen := stalls()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if now := stalls(); now > seen && h.monitor(ctx, "system_reset") == nil {
			seen = now
		}
	}, time.Second)
}

func (h *Host) inLab(ctx context.Context, argv ...string) error {
	if output, err := sandbox.Command(ctx, h.lab, argv...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", argv[0], err, output)
	}
	return nil
}

// monitor has QEMU carry out commands. If QEMU is not running, the error is ErrAbsent.
func (h *Host) monitor(ctx context.Context, commands ...string) error {
	conn, err := h.dialMonitor(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	replies := json.NewDecoder(conn)
	for _, command := range append([]string{"qmp_capabilities"}, commands...) {
		if err := json.NewEncoder(conn).Encode(map[string]string{"execute": command}); err != nil {
			return err
		}
		// Replies are mixed with a greeting and with events.
		var reply struct{ Return, Error json.RawMessage }
		for reply.Return == nil {
			if err := replies.Decode(&reply); err != nil {
				return fmt.Errorf("ask QEMU for %s: %w", command, err)
			}
			if reply.Error != nil {
				return fmt.Errorf("QEMU refused %s: %s", command, reply.Error)
			}
		}
	}
	return nil
}

// dialMonitor waits its turn: QEMU serves one client at a time, and queues few.
func (h *Host) dialMonitor(ctx context.Context) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", h.machine.File("monitor.sock"))
		switch {
		case err == nil:
			return conn, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !errors.Is(err, syscall.EAGAIN):
			return nil, ErrAbsent
		}
		time.Sleep(20 * time.Millisecond)
	}
}
