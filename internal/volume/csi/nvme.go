package csi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stowage-dev/stowage/internal/volume/export"
)

const (
	defaultNVMePort = 4420
	allControllers  = "/sys/class/nvme/nvme*"
	allDisks        = "/sys/block/nvme*"
	fabricsDevice   = "/dev/nvme-fabrics"

	maxRequest    = "queue/max_sectors_kb"
	maxRequestKiB = 2048

	deviceTimeout = 30 * time.Second
	devicePoll    = 50 * time.Millisecond
)

// namespaceName leaves out nvme0c0n1, a path that multipathing keeps to itself.
var namespaceName = regexp.MustCompile(`^nvme\d+n\d+$`)

// subsystem is the NQN of a remote NVMe subsystem.
type subsystem string

// connect attaches endpoint unless it is attached, and returns its block device.
func connect(ctx context.Context, endpoint NVMeEndpoint, node string, host export.HostNQN) (string, error) {
	nqn := subsystem(endpoint.NQN)
	if len(nqn.controllers()) == 0 {
		addresses, err := net.DefaultResolver.LookupHost(ctx, endpoint.Address)
		if err != nil {
			return "", status.Errorf(codes.Unavailable, "find the NVMe target: %v", err)
		}
		endpoint.Address = addresses[0]
		err = writeExisting(fabricsDevice, endpoint.connectOptions(host))
		if errors.Is(err, fs.ErrNotExist) {
			return "", status.Errorf(codes.FailedPrecondition, "node %s has no %s; load its nvme-tcp module", node, fabricsDevice)
		}
		if err != nil {
			return "", status.Errorf(codes.Unavailable, "connect to %s at %s, which must be up and admit node %s: %v",
				nqn, endpoint.Address, node, err)
		}
	}
	var device string
	if err := await(ctx, func() bool { device = nqn.device(); return device != "" }); err != nil {
		return "", status.Errorf(codes.Unavailable, "%s is connected, but shows no device: %v", nqn, err)
	}
	return device, limitRequests(endpoint.NQN)
}

// limitRequests bounds the size of one read or write on each device whose NQN has a prefix. Recent
// kernels' targets fail a request of over 4 MiB and do not announce that, while a zvol asks for larger ones.
func limitRequests(nqnPrefix string) error {
	var failures []error
	disks, _ := filepath.Glob(allDisks) // Only a malformed pattern fails.
	for _, disk := range disks {
		current, _ := strconv.Atoi(read(disk, maxRequest))
		if current > maxRequestKiB && strings.HasPrefix(read(disk, "device/subsysnqn"), nqnPrefix) {
			failures = append(failures, writeExisting(filepath.Join(disk, maxRequest), strconv.Itoa(maxRequestKiB)))
		}
	}
	return errors.Join(failures...)
}

// connectOptions asks the kernel never to give up on the target. While it is
// away, I/O then waits instead of failing and ruining the filesystem.
func (e NVMeEndpoint) connectOptions(host export.HostNQN) string {
	return fmt.Sprintf("transport=tcp,traddr=%s,trsvcid=%d,nqn=%s,hostnqn=%s,hostid=%s,ctrl_loss_tmo=-1,reconnect_delay=2",
		e.Address, cmp.Or(e.Port, defaultNVMePort), e.NQN, host, host.ID())
}

// controllers returns the sysfs folder of each connection to s.
func (s subsystem) controllers() []string { return s.find(allControllers, "subsysnqn") }

// device returns the block device of s, or "" while it has none. The number in
// its name differs from one connection to the next.
func (s subsystem) device() string {
	for _, disk := range s.find(allDisks, "device/subsysnqn") {
		if name := filepath.Base(disk); namespaceName.MatchString(name) {
			if _, err := os.Stat("/dev/" + name); err == nil {
				return "/dev/" + name
			}
		}
	}
	return ""
}

// find returns the folders that match pattern and name s in their attribute.
func (s subsystem) find(pattern, attribute string) []string {
	var found []string
	folders, _ := filepath.Glob(pattern) // Only a malformed pattern fails.
	for _, folder := range folders {
		if nqn := read(folder, attribute); nqn != "" && nqn == string(s) {
			found = append(found, folder)
		}
	}
	return found
}

// read returns an attribute in sysfs, and "" for one whose object is being removed.
func read(folder, attribute string) string {
	value, _ := os.ReadFile(filepath.Join(folder, attribute))
	return strings.TrimSpace(string(value))
}

func (s subsystem) rescan() error { return s.tell("rescan_controller") }

func (s subsystem) disconnect() error { return s.tell("delete_controller") }

func (s subsystem) tell(command string) error {
	for _, controller := range s.controllers() {
		if err := writeExisting(filepath.Join(controller, command), "1"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// writeExisting is os.WriteFile for the kernel's files, which it must not create.
func writeExisting(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// await waits for the kernel, which scans a controller in the background.
func await(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, devicePoll, deviceTimeout, true,
		func(context.Context) (bool, error) { return done(), nil })
}
