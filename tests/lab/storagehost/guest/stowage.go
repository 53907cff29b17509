package guest

import (
	"context"
	"os"
	"time"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

const stowageProgram = "/usr/local/bin/stowage"

// NodePlugin is the part that runs Stowage's CSI node plugin.
const NodePlugin = "stowage-node"

// Agent returns the part that runs an owner's storage agent.
func Agent(owner string) string { return "stowage-storage-" + owner }

// reload runs the Stowage that is now in the lab's bin folder.
func (s *supervisor) reload(ctx context.Context) error {
	if err := install(ctx, layout.Bin+"/stowage", stowageProgram); err != nil {
		return err
	}
	return s.start(ctx, stowageParts()...)
}

func stowageParts() []process.Spec {
	const firstHealthPort = 8090
	parts := []process.Spec{stowage(NodePlugin, firstHealthPort, "--pool", "node")}
	for _, owner := range layout.Owners() {
		parts = append(parts, stowage(Agent(owner.Name), firstHealthPort+len(parts), "--pool", "storage", "--owner", owner.Name))
	}
	return parts
}

func stowage(name string, healthPort int, args ...string) process.Spec {
	health := layout.Loopback(healthPort)
	// If this is missing, the part's log says that it has no address.
	temporal, _ := os.ReadFile(layout.StorageTemporal)
	return process.Spec{
		Name: name,
		Argv: append([]string{stowageProgram, "worker", "--set", "health.listen=" + health}, args...),
		Env: []string{
			"NAMESPACE=" + layout.Namespace,
			"NODE_NAME=" + layout.StorageNode,
			"KUBECONFIG=" + layout.StorageKubeconfig,
			"TEMPORAL_ADDRESS=" + string(temporal),
			"AWS_EC2_METADATA_DISABLED=true",
		},
		Ready: process.HTTP("http://" + health + "/readyz"),
		// Under emulation, a part that cannot start would otherwise take a core.
		RestartDelay: 15 * time.Second,
	}
}
