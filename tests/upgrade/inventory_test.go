package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
)

const running = "ExecutionStatus = 'Running'"

// inventory names all that could be left behind, in Kubernetes, in Temporal and on the storage host.
func (s site) inventory(ctx context.Context) ([]string, error) {
	// A pool gets the dataset csi with its first volume, and keeps it.
	onHost, err := s.host.Run(ctx, "sh", "-ec", `datasets=$(zfs list -H -t all -o name)
for name in $datasets; do [ "${name#*/}" = csi ] || echo "dataset/$name"; done
while read -r path _; do echo "export$path"; done </var/lib/nfs/etab
for path in /sys/kernel/config/nvmet/subsystems/*; do [ ! -e "$path" ] || echo "export$path"; done`)
	if err != nil {
		return nil, err
	}
	var complaints strings.Builder
	list := s.Command(ctx, "kubectl", "get", "--all-namespaces", "--output=name",
		"volumes,snapshots,volumesets,statefulsets,jobs,pvc,pv,volumeattachments,secrets")
	list.Stderr = &complaints
	objects, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", list, err, &complaints)
	}
	// Each deploy adds a Secret to Helm's history.
	found := slices.DeleteFunc(strings.Fields(onHost+string(objects)), func(name string) bool { return strings.HasPrefix(name, "secret/sh.helm.") })

	open, err := s.Temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: running})
	for _, workflow := range open.GetExecutions() {
		found = append(found, workflow.GetType().GetName()+" workflow "+workflow.GetExecution().GetWorkflowId())
	}
	return found, err
}

// awaitNothingBut waits until the lab holds only what it held before.
func (s site) awaitNothingBut(t *testing.T, before []string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		// A sweep deletes the key of a volume whose dataset outlasted it.
		_, err := s.Client.Sweep(t.Context(), false)
		require.NoError(c, err)
		now, err := s.inventory(t.Context())
		require.NoError(c, err)
		assert.Empty(c, slices.DeleteFunc(now, func(name string) bool { return slices.Contains(before, name) }))
	})
}
