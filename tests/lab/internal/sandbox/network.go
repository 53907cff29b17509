package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
)

// createNetwork makes the bridge that Pods join. There is no default route and
// no link to the host, so no packet can leave the lab.
func createNetwork(ctx context.Context) error {
	commands := []string{
		"link set lo up",
		// Without an address of its own, a bridge takes that of a Pod's
		// interface, and changes it as Pods come and go.
		"link add " + layout.BridgeName + " address 02:00:00:00:00:01 type bridge",
		"address add " + layout.BridgeCIDR + " dev " + layout.BridgeName,
		"link set " + layout.BridgeName + " up",
		// A connection needs some route before kube-proxy's rules can redirect it.
		"route add " + layout.ServiceCIDR + " dev " + layout.BridgeName,
	}
	ip := exec.CommandContext(ctx, "ip", "-batch", "-")
	ip.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("create the lab's network: %w: %s", err, output)
	}
	return nil
}
