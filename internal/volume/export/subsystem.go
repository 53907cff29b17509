package export

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// subsystem is the kernel's object for one Target.
type subsystem struct{ node }

func (s subsystem) namespace() node { return s.child("namespaces", "1") }

func (s subsystem) enabled() bool { return s.namespace().get("enable") == "1" }

// build makes the subsystem match target, short of putting it on a port.
func (s subsystem) build(target Target) error {
	if err := target.validate(); err != nil {
		return err
	}
	if _, err := os.Stat(target.Device); err != nil {
		return fmt.Errorf("%w: %w", ErrNotReady, err)
	}
	namespace := s.namespace()
	if device := namespace.get("device_path"); s.enabled() && device != target.Device {
		return fmt.Errorf("%s %w: %s already serves %s", target.Device, ErrConflict, s.name(), device)
	}

	if err := s.create(); err != nil {
		return err
	}
	if err := s.set(setting{"attr_allow_any_host", "0"}, setting{"attr_serial", target.serial()}); err != nil {
		return err
	}
	if err := namespace.create(); err != nil {
		return err
	}
	if err := s.revokeAllBut(target.Hosts); err != nil {
		return err
	}
	// Left to itself the kernel picks new identifiers, and a returning client
	// takes the namespace for another disk.
	if err := namespace.set(
		setting{"device_path", target.Device},
		setting{"device_uuid", target.UUID()},
		setting{"device_nguid", target.nguid()},
		setting{"enable", "1"},
	); err != nil {
		return err
	}
	if err := s.revalidate(); err != nil {
		return err
	}
	return s.admit(target.Hosts)
}

func (s subsystem) revalidate() error {
	if !s.enabled() {
		return nil
	}
	return s.namespace().write("revalidate_size", "1")
}

func (s subsystem) allowedHosts() ([]HostNQN, error) {
	links, err := s.child("allowed_hosts").children()
	var names []HostNQN
	for _, link := range links {
		names = append(names, HostNQN(link.name()))
	}
	return names, err
}

// revokeAllBut cuts off every other host. If there is one, it leaves the subsystem disconnected.
func (s subsystem) revokeAllBut(wanted []HostNQN) error {
	allowed, err := s.allowedHosts()
	if err != nil {
		return err
	}
	for _, host := range allowed {
		if slices.Contains(wanted, host) {
			continue
		}
		// The list is checked only when a host connects. The disconnection comes
		// first so that an attempt killed here still leaves the host to be found.
		if err := s.disconnect(); err != nil {
			return err
		}
		if err := s.forget(string(host)); err != nil {
			return err
		}
	}
	return nil
}

// disconnect drops every connection, by leaving the port, and then waits for
// the writes that had already arrived, by disabling the namespace.
func (s subsystem) disconnect() error {
	if err := s.withdraw(""); err != nil || !s.enabled() {
		return err
	}
	return s.namespace().write("enable", "0")
}

func (s subsystem) admit(wanted []HostNQN) error {
	for _, host := range wanted {
		if err := hosts.child(string(host)).create(); err != nil {
			return err
		}
		if err := s.child("allowed_hosts").link(hosts.child(string(host))); err != nil {
			return err
		}
	}
	return nil
}

func (s subsystem) forget(host string) error {
	if err := s.child("allowed_hosts", host).remove(); err != nil {
		return err
	}
	if !strings.HasPrefix(host, NQNPrefix) {
		return nil
	}
	// The kernel keeps a host that another subsystem still admits.
	return ignore(syscall.EBUSY, hosts.child(host).remove())
}

// publish puts the subsystem on the port at listen. It leaves an earlier port
// only when no host is admitted, since a host never learns of the new address.
func (s subsystem) publish(listen netip.AddrPort) error {
	port, err := openPort(listen)
	if err != nil {
		return err
	}
	if err := port.child("subsystems").link(s.node); err != nil {
		return fmt.Errorf("listen at %s: %w", listen, err)
	}
	if admitted, err := s.allowedHosts(); err != nil || len(admitted) > 0 {
		return err
	}
	return s.withdraw(port)
}

// withdraw takes the subsystem off every port but keep.
func (s subsystem) withdraw(keep node) error {
	all, err := ports.children()
	if err != nil {
		return err
	}
	for _, port := range all {
		if port == keep {
			continue
		}
		if err := port.child("subsystems", s.name()).remove(); err != nil {
			return err
		}
	}
	return nil
}

// dismantle removes the subsystem from the outside in, as configfs demands.
func (s subsystem) dismantle() error {
	if err := s.disconnect(); err != nil {
		return err
	}
	if err := s.revokeAllBut(nil); err != nil {
		return err
	}
	if err := s.namespace().remove(); err != nil {
		return err
	}
	return s.remove()
}

// openPort finds or makes the port at listen. It listens only while it has a
// subsystem, so an idle port is left in place.
func openPort(listen netip.AddrPort) (node, error) {
	family := "ipv4"
	if listen.Addr().Is6() {
		family = "ipv6"
	}
	settings := []setting{
		{"addr_traddr", listen.Addr().String()},
		{"addr_trsvcid", strconv.Itoa(int(listen.Port()))},
		{"addr_adrfam", family},
		{"addr_trtype", "tcp"},
	}
	all, err := ports.children()
	if err != nil {
		return "", err
	}
	for _, port := range all {
		if !slices.ContainsFunc(settings, func(s setting) bool { return port.get(s.attribute) != s.value }) {
			return port, nil
		}
	}
	number := 1
	for ports.child(strconv.Itoa(number)).exists() {
		number++
	}
	port := ports.child(strconv.Itoa(number))
	if err := port.create(); err != nil {
		return "", err
	}
	return port, port.set(settings...)
}
