package doctor

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

const ownerCheck = "storage owner"

// ExamineOwners names the storage owners, and says whether each can take volumes.
func ExamineOwners(ctx context.Context, client *records.Client) api.Examination {
	var found findings
	var owners []string
	switch nodes, err := client.StorageNodes().List(ctx, metav1.ListOptions{}); {
	case err != nil:
		found.fail(ownerCheck, "install the CRDs, and grant it the rights for ZFS volumes", "the cluster pool cannot list the StorageNodes: %v", err)
	case len(nodes.Items) == 0:
		found.fail(ownerCheck, "describe an owner in the chart's storageOwners", "volumes are enabled, but there is no StorageNode")
	default:
		for _, node := range nodes.Items {
			owners = append(owners, node.Name)
			found.examineOwner(&node)
		}
	}
	return api.Examination{Findings: found, Owners: owners}
}

func (f *findings) examineOwner(node *v1alpha1.StorageNode) {
	if !placement.Online(node) {
		f.fail(ownerCheck, "see that its host is up, and read its agent's log; if it is retired and has no volumes, delete its StorageNode",
			"%s is offline", node.Name)
		return
	}
	for _, pool := range node.Status.Pools {
		if pool.Problem != "" {
			f.fail(ownerCheck, `run "zpool status" on its host`, "%s: %s", node.Name, pool.Problem)
		} else {
			f.pass(ownerCheck, "%s: %s", node.Name, placement.Summary(node, pool))
		}
	}
}
