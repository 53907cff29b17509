package export

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A client retries a closed port for ever. But from Linux 6.10 on, it gives up for good if an
// open port does not know its subsystem, and a port opens with its first subsystem. So
// while a client's target is missing, a firewall rule makes the port look closed to it.

// Everyone holds every address.
var Everyone = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

// Published reports whether a client would find the target with this ID. The ID may be "*".
func (n *NVMe) Published(id string) bool {
	links, _ := filepath.Glob(string(ports.child("*", "subsystems", n.NQN(id)))) // Only a malformed pattern fails.
	return len(links) > 0
}

// Refuse turns away new connections from clients, and from no others. That lasts until the next call or a reboot.
func (n *NVMe) Refuse(ctx context.Context, clients []netip.Prefix) error {
	cmd := exec.CommandContext(ctx, "nft", "--file", "-")
	cmd.Stdin = strings.NewReader(n.ruleset(clients))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("set the firewall rule for %s, which takes nftables: %w: %s", n.listen, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// ruleset replaces the owner's table in one transaction.
func (n *NVMe) ruleset(clients []netip.Prefix) string {
	table, family := "inet stowage-"+n.owner, "ip"
	if n.listen.Addr().Is6() {
		family = "ip6"
	}
	rules := []string{"add table " + table, "delete table " + table}
	clients = slices.DeleteFunc(slices.Clone(clients), func(client netip.Prefix) bool { return client.Addr().Is6() != n.listen.Addr().Is6() })
	if len(clients) > 0 {
		rules = append(rules, "add table "+table, "add chain "+table+" input { type filter hook input priority filter; }")
	}
	for _, client := range clients {
		rules = append(rules, fmt.Sprintf("add rule %s input %[2]s saddr %s %[2]s daddr %[4]s tcp dport %d tcp flags & (syn | ack) == syn reject with tcp reset",
			table, family, client, n.listen.Addr(), n.listen.Port()))
	}
	return strings.Join(rules, "\n") + "\n"
}
