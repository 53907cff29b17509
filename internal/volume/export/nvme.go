package export

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

const (
	nvmet      node = "/sys/kernel/config/nvmet"
	subsystems      = nvmet + "/subsystems"
	hosts           = nvmet + "/hosts"
	ports           = nvmet + "/ports"

	lockPoll = 5 * time.Millisecond
)

var validNQN = regexp.MustCompile(`^nqn\.[A-Za-z0-9_.:-]{1,219}$`)

// Target is a block device that is served over NVMe-TCP, as the only namespace
// of a subsystem of its own.
type Target struct {
	// ID is the volume's identity for life, such as its record's UID.
	ID string
	// Device is the path of the block device.
	Device string
	// Hosts are the only NQNs that may connect. It may be empty.
	Hosts []HostNQN
}

// UUID returns the identifier of the target's namespace.
func (t Target) UUID() string { return derive("namespace", t.ID).String() }

func (t Target) nguid() string { return derive("nguid", t.ID).String() }

func (t Target) serial() string {
	serial := derive("serial", t.ID)
	return fmt.Sprintf("%x", serial[:10])
}

func (t Target) validate() error {
	if err := validateName("ID", t.ID); err != nil {
		return err
	}
	if !filepath.IsAbs(t.Device) {
		return fmt.Errorf("%w: the device %q must be an absolute path", ErrInvalid, t.Device)
	}
	for _, host := range t.Hosts {
		if !validNQN.MatchString(string(host)) {
			return fmt.Errorf("%w: %q is not a host NQN", ErrInvalid, host)
		}
	}
	return nil
}

// NVMe is one owner's part of the host's NVMe-TCP target.
type NVMe struct {
	owner  string
	listen netip.AddrPort
}

// NewNVMe returns an NVMe that serves at listen.
func NewNVMe(owner string, listen netip.AddrPort) (*NVMe, error) {
	if err := validateName("owner", owner); err != nil {
		return nil, err
	}
	if !listen.IsValid() || listen.Port() == 0 {
		return nil, fmt.Errorf("%w: the NVMe-TCP endpoint needs an IP address and a port", ErrInvalid)
	}
	return &NVMe{owner: owner, listen: listen}, nil
}

// NQN returns the name by which clients ask for the target with this ID.
func (n *NVMe) NQN(id string) string { return NQNPrefix + "volume:" + n.owner + ":" + id }

func (n *NVMe) subsystem(id string) subsystem { return subsystem{subsystems.child(n.NQN(id))} }

// Export serves each target to its hosts at the device's present size, whatever
// becomes of the others, and disconnects any other host. It withdraws no target:
// one that is newer than the list may be wanted.
func (n *NVMe) Export(ctx context.Context, targets ...Target) error {
	return exclusively(ctx, func() error {
		var failures []error
		var built []subsystem
		for _, target := range targets {
			if err := n.subsystem(target.ID).build(target); err != nil {
				failures = append(failures, fmt.Errorf("export %s: %w", target.ID, err))
				continue
			}
			built = append(built, n.subsystem(target.ID))
		}
		for _, subsystem := range built {
			failures = append(failures, subsystem.publish(n.listen))
		}
		return errors.Join(failures...)
	})
}

// Unexport disconnects a target's clients and releases its device. It succeeds
// if there is no such target.
func (n *NVMe) Unexport(ctx context.Context, id string) error {
	if err := validateName("ID", id); err != nil {
		return err
	}
	if !nvmet.exists() {
		return nil
	}
	return exclusively(ctx, n.subsystem(id).dismantle)
}

// List returns the owner's targets, half-built ones included.
func (n *NVMe) List() ([]Target, error) {
	all, err := subsystems.children()
	if err != nil {
		return nil, err
	}
	var targets []Target
	for _, found := range all {
		id, ours := strings.CutPrefix(found.name(), n.NQN(""))
		if !ours {
			continue
		}
		allowed, err := subsystem{found}.allowedHosts()
		if err != nil {
			return nil, err
		}
		targets = append(targets, Target{ID: id, Device: subsystem{found}.namespace().get("device_path"), Hosts: allowed})
	}
	return targets, nil
}

// exclusively runs edit while no other owner's agent changes the target, whose
// ports and hosts they share.
func exclusively(ctx context.Context, edit func() error) error {
	lock, err := os.Open(string(nvmet))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is missing; load the nvmet-tcp module and mount configfs", ErrNotReady, nvmet)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	for ctx.Err() == nil {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return edit()
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return fmt.Errorf("lock %s: %w", nvmet, err)
		}
		time.Sleep(lockPoll)
	}
	return ctx.Err()
}

// Published reports whether a client would find the target with this ID. The ID may be "*".
func (n *NVMe) Published(id string) bool {
	links, _ := filepath.Glob(string(ports.child("*", "subsystems", n.NQN(id)))) // Only a malformed pattern fails.
	return len(links) > 0
}
