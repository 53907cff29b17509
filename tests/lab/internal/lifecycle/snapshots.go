package lifecycle

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/sandbox"
)

const snapshotController = "snapshot-controller"

// addSnapshotController gives the lab Kubernetes' standard snapshot API. As with the storage
// host, the lab is already running, so the controller is left in its namespaces to end with them.
func addSnapshotController(ctx context.Context) error {
	tools, err := toolsDir()
	if err != nil {
		return err
	}
	program, crds := filepath.Join(tools, snapshotController), "--filename="+filepath.Join(filepath.Dir(tools), "snapshot-crds")+"/"
	if !executable(program) {
		return fmt.Errorf("the lab lacks %s; run `make setup STORAGE=1`", snapshotController)
	}
	if _, err := tool(ctx, nil, "kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", crds); err != nil {
		return err
	}
	if _, err := tool(ctx, nil, "kubectl", "wait", "--for=condition=Established", "--timeout=3m", crds); err != nil {
		return err
	}
	lab, err := sandbox.PID()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(layout.Log(snapshotController), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	// The lock is held for as long as the loop runs, so a second one ends at once.
	cmd := sandbox.Command(ctx, lab, "setsid", "--fork", "flock", "--nonblock", filepath.Join(layout.Root, snapshotController+".lock"),
		"sh", "-c", `while :; do "$@"; sleep 1; done`, snapshotController,
		program, "--kubeconfig="+layout.Kubeconfig, "--kube-api-qps=100", "--kube-api-burst=200", "--retry-interval-max=10s")
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + systemPath}, log, log
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("start %s: %w", snapshotController, err)
	}
	return nil
}
