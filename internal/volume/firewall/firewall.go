// Package firewall writes the nftables rules that leave volumes to the kernels of the nodes that use them.
//
// The servers cannot see to that alone. A Pod can read its node's host NQNs in /sys, and
// most clusters give a Pod's traffic its node's address. So a storage host admits
// only nodes, and a node lets through only what it sends itself.
//
// Rules last until they are replaced, or the machine reboots.
package firewall

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// RefreshInterval is how often rules are written again, in case another program has flushed them.
const RefreshInterval = time.Minute

// Everyone holds every address.
var Everyone = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

// Port says who may open a connection to an owner's NVMe port. It looks closed to all others. Open connections are left alone.
type Port struct {
	Listen netip.AddrPort
	// Admitted may connect, as may the host itself.
	Admitted []netip.Prefix
	// Refused may not, even if they are admitted.
	Refused []netip.Prefix
}

// Table is named after the port, so that an owner that takes it over replaces the rules of the one before.
func (p Port) Table() string {
	return fmt.Sprintf("stowage-nvme-%s-%d", strings.ReplaceAll(p.Listen.Addr().String(), ":", "_"), p.Listen.Port())
}

// Apply replaces the port's rules.
func (p Port) Apply(ctx context.Context) error {
	const closed = "reject with tcp reset"
	address := p.Listen.Addr()
	opening := fmt.Sprintf("%s daddr %s tcp dport %d tcp flags & (syn | ack) == syn ", family(address), address, p.Listen.Port())
	from := func(clients []netip.Prefix, verdict string) (rules []string) {
		for _, client := range slices.Compact(slices.SortedFunc(slices.Values(clients), netip.Prefix.Compare)) {
			if family(client.Addr()) == family(address) {
				rules = append(rules, fmt.Sprintf("%s%s saddr %s %s", opening, family(address), client, verdict))
			}
		}
		return rules
	}
	rules := slices.Concat(from(p.Refused, closed), []string{"iif lo accept"}, from(p.Admitted, "accept"), []string{opening + closed})
	return replace(ctx, p.Table(), "input", rules)
}

// KeepPodsFrom drops all that this node would pass on to servers for others.
func KeepPodsFrom(ctx context.Context, servers []netip.AddrPort) error {
	sets := map[string][]string{}
	for _, server := range slices.Compact(slices.SortedFunc(slices.Values(servers), netip.AddrPort.Compare)) {
		sets[family(server.Addr())] = append(sets[family(server.Addr())], fmt.Sprintf("%s . %d", server.Addr(), server.Port()))
	}
	var rules []string
	for family, set := range sets {
		rules = append(rules, fmt.Sprintf("%s daddr . tcp dport { %s } fib saddr type != local drop", family, strings.Join(set, ", ")))
	}
	// At this hook a Service's address has been translated, even by IPVS, and the Pod's has not.
	return replace(ctx, "stowage-node", "postrouting", rules)
}

func family(address netip.Addr) string {
	if address.Is6() {
		return "ip6"
	}
	return "ip"
}

// replace gives a table one chain with rules, in one transaction.
func replace(ctx context.Context, table, hook string, rules []string) error {
	cmd := exec.CommandContext(ctx, "nft", "--file", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`add table inet %s
delete table inet %[1]s
table inet %[1]s {
chain %s {
type filter hook %[2]s priority filter
%s
}
}
`, table, hook, strings.Join(rules, "\n")))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("write the firewall table %s, for which the host needs nftables: %w: %s", table, err, strings.TrimSpace(string(output)))
	}
	return nil
}
