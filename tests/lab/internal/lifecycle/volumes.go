package lifecycle

import (
	"context"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

//go:embed volumes.yaml
var volumesManifest string

// enableVolumes adds keys to Stowage's defaults, which a reload leaves in place.
// Under emulation, the usual rate of sampling would take much of the host.
func enableVolumes(ctx context.Context) error {
	return apply(ctx, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: stowage-defaults, namespace: %[1]s}
data: {volumes.enabled: "true", volumes.inventoryInterval: 40s, volumes.offlineAfter: 90s}`, layout.Namespace))
}

// installOwners describes the storage host's pools to the cluster. It needs the CRDs.
func installOwners(ctx context.Context, host *storagehost.Host) error {
	owners, err := host.Owners(ctx)
	if err != nil {
		return err
	}
	var manifest strings.Builder
	values := map[string]any{"Owners": owners, "Domain": layout.StorageDomain, "Network": layout.StorageCIDR}
	if err := template.Must(template.New("volumes").Parse(volumesManifest)).Execute(&manifest, values); err != nil {
		return err
	}
	return apply(ctx, manifest.String())
}

func apply(ctx context.Context, manifest string) error {
	tools, err := toolsDir()
	if err != nil {
		return err
	}
	kubectl := exec.CommandContext(ctx, filepath.Join(tools, "kubectl"), "--kubeconfig", layout.Kubeconfig,
		"apply", "--server-side", "--force-conflicts", "--field-manager", "lab-storage", "--filename", "-")
	kubectl.Stdin = strings.NewReader("---\n" + manifest)
	if output, err := kubectl.CombinedOutput(); err != nil {
		return fmt.Errorf("set up ZFS volumes: %w: %s", err, output)
	}
	return nil
}
