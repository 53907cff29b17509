package doctor

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
)

const ownerCheck = "storage owner"

// ExamineOwners names the storage owners, and says whether each can take volumes.
func ExamineOwners(ctx context.Context, client *records.Client) (examination api.Examination) {
	fail := func(detail, remedy string) {
		examination.Findings = append(examination.Findings, api.Finding{Check: ownerCheck, Verdict: api.VerdictFailed, Detail: detail, Remedy: remedy})
	}
	switch nodes, err := client.StorageNodes().List(ctx, metav1.ListOptions{}); {
	case err != nil:
		fail(fmt.Sprintf("the cluster pool cannot list the StorageNodes: %v", err), "install the CRDs, and grant it the rights for ZFS volumes")
	case len(nodes.Items) == 0:
		fail("volumes are enabled, but there is no StorageNode", "describe an owner in the chart's storageOwners")
	default:
		for i := range nodes.Items {
			examination.Owners = append(examination.Owners, nodes.Items[i].Name)
			examination.Findings = append(examination.Findings, examineOwner(&nodes.Items[i])...)
		}
	}
	return examination
}

func examineOwner(node *v1alpha1.StorageNode) (findings []api.Finding) {
	if !placement.Online(node) {
		return []api.Finding{{
			Check: ownerCheck, Verdict: api.VerdictFailed, Detail: node.Name + " is offline",
			Remedy: "see that its host is up, and read its agent's log; if it is retired and has no volumes, delete its StorageNode",
		}}
	}
	for _, pool := range node.Status.Pools {
		finding := api.Finding{Check: ownerCheck, Verdict: api.VerdictOK, Detail: node.Name + ": " + placement.Summary(node, pool)}
		if pool.Problem != "" {
			finding.Verdict, finding.Detail, finding.Remedy = api.VerdictFailed, node.Name+": "+pool.Problem, `run "zpool status" on its host`
		}
		findings = append(findings, finding)
	}
	return findings
}
