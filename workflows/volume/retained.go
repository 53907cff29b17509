package volume

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// ListRetained returns a page of the datasets that have no record.
func ListRetained(ctx workflow.Context, after types.UID) (api.RetainedList, error) {
	list, err := searchOwners(ctx, payload.DatasetQuery{After: after})
	slices.SortFunc(list.Items, func(a, b api.RetainedDataset) int { return cmp.Compare(a.ID, b.ID) })
	if list.More = len(list.Items) > payload.RetainedPageSize; list.More {
		list.Items = list.Items[:payload.RetainedPageSize]
	}
	return list, durable.Unwrap(err)
}

func searchOwners(ctx workflow.Context, query payload.DatasetQuery) (found api.RetainedList, _ error) {
	owners, err := durable.Call(durable.InCluster(ctx, "list the storage owners"), cluster.ListOwners, struct{}{})
	if err != nil {
		return found, err
	}
	if len(owners.Online)+len(owners.Offline) == 0 {
		found.Unsearched = []string{"there is no StorageNode"}
	}
	for _, owner := range owners.Offline {
		found.Unsearched = append(found.Unsearched, fmt.Sprintf("the storage owner %s is offline", owner))
	}
	for _, owner := range owners.Online {
		list, err := durable.Call(hostContext(ctx, owner, string(payload.FindDataset), 0), agent.FindDatasets, query)
		if durable.NotTaken(err) {
			list.Unsearched = []string{fmt.Sprintf("the storage owner %s seems to be offline", owner)}
		} else if err != nil {
			return found, err
		}
		found.Items, found.Unsearched = append(found.Items, list.Items...), append(found.Unsearched, list.Unsearched...)
	}
	return found, nil
}

// findDataset asks each storage owner for o.Query. If it finds nothing, and need not, the steps on a host that follow are skipped.
func (o *operation) findDataset(ctx workflow.Context) error {
	found, err := searchOwners(ctx, o.Query)
	wanted := "the ID " + string(o.Query.ID)
	if o.Query.ID == "" {
		wanted = "the name " + o.Query.Record.String()
	}
	switch {
	case err != nil:
		return err
	case len(found.Items) > 1:
		return api.Permanentf("the retained datasets %s and %s both had %s; adopt the one that you want", found.Items[0].Dataset, found.Items[1].Dataset, wanted)
	case len(found.Items) == 1:
		o.learn(found.Items[0])
	case len(found.Unsearched) > 0:
		return api.Waitf(api.CauseOther, "look for a retained dataset with %s: %s", wanted, strings.Join(found.Unsearched, "; "))
	case o.Query.Required:
		kind := "volume"
		if o.Query.Snapshot {
			kind = "snapshot"
		}
		return api.Permanentf("no pool has the dataset of a %s with %s, and a new one would not hold its data", kind, wanted)
	}
	return nil
}

// learn fills a request from the dataset that it is to adopt.
func (o *operation) learn(dataset api.RetainedDataset) {
	o.retained, o.record.Owner = dataset, dataset.Owner
	spec, content := &o.volumeRequest.Spec, dataset.Content
	spec.Protocol, spec.Size, spec.Encrypted = content.Protocol, content.Size, dataset.Encrypted
	if spec.FSType == "" && !spec.Raw {
		spec.FSType, spec.Raw = content.FSType, content.Raw
	}
	o.snapshotRequest.Spec = v1alpha1.SnapshotSpec{Volume: content.Volume}
}
