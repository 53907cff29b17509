package ui

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

type poolRow struct {
	v1alpha1.Pool
	standing
	Owner string
	Room  meter
}

// pools has a row for each pool that an owner should have, whether or not its agent has seen it.
func (d *dashboard) pools(ctx context.Context) (rows []poolRow, _ error) {
	nodes, err := d.Client.ListStorageNodes(ctx)
	for _, node := range nodes {
		for _, guid := range node.Spec.AuthoritativePoolGUIDs {
			pool := *cmp.Or(node.Status.Pool(guid), &v1alpha1.Pool{GUID: guid})
			room := newMeter("", float64(pool.CapacityBytes-pool.FreeBytes), float64(pool.CapacityBytes), floatBytes)
			rows = append(rows, poolRow{Pool: pool, standing: standingOfPool(node, pool), Owner: node.Name, Room: room})
		}
	}
	return rows, err
}

func standingOfPool(node v1alpha1.StorageNode, pool v1alpha1.Pool) standing {
	switch ready := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionReady); {
	case ready == nil:
		return standing{"Unknown", "Its owner's agent has not reported yet", toneWaiting}
	case ready.Reason == v1alpha1.ReasonOffline:
		return standing{ready.Reason, ready.Message, toneBad}
	case pool.Problem != "" || pool.Health == "":
		return standing{cmp.Or(pool.Health, "Missing"), pool.Problem, toneBad}
	case pool.Health != "ONLINE":
		return standing{pool.Health, "", toneWaiting}
	case node.Spec.Unschedulable:
		return standing{pool.Health, "Its owner takes no new volumes", toneWaiting}
	default:
		return standing{pool.Health, "", toneGood}
	}
}
