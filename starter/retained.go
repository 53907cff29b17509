package starter

import (
	"context"
	"crypto/rand"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// ListRetained returns the volumes' datasets and the ZFS snapshots that have no record, on
// every storage owner that answers. To give one a record, set Adopt in a request to create it.
func (c *Client) ListRetained(ctx context.Context) (api.RetainedList, error) {
	all := api.RetainedList{Items: []api.RetainedDataset{}}
	for after := types.UID(""); ; after = all.Items[len(all.Items)-1].ID {
		page, err := call[api.RetainedList](ctx, c, api.WorkflowListRetained, "records/"+rand.Text(), retainedReadTimeout, after)
		if err != nil {
			return api.RetainedList{}, refusal(ctx, err)
		}
		all.Items, all.Unsearched = append(all.Items, page.Items...), append(all.Unsearched, page.Unsearched...)
		if !page.More {
			slices.Sort(all.Unsearched)
			all.Unsearched = slices.Compact(all.Unsearched)
			return all, nil
		}
	}
}

// retainedReadTimeout leaves time for several owners that do not answer.
const retainedReadTimeout = 5 * recordReadTimeout

// DeleteRetainedVolume destroys the retained dataset with an ID, and deletes its PV and key. It does so by
// adopting it in a namespace as "retained-ID", so a call that is interrupted may leave that volume.
func (c *Client) DeleteRetainedVolume(ctx context.Context, namespace string, id types.UID, options ...OperationOption) error {
	ref := retainedRef(namespace, id)
	if _, err := c.CreateVolume(ctx, api.VolumeRequest{Ref: ref, Adopt: id}, options...); err != nil {
		return err
	}
	return c.DeleteVolume(ctx, ref, options...)
}

// DeleteRetainedSnapshot is DeleteRetainedVolume for a snapshot.
func (c *Client) DeleteRetainedSnapshot(ctx context.Context, namespace string, id types.UID, options ...OperationOption) error {
	ref := retainedRef(namespace, id)
	if _, err := c.CreateSnapshot(ctx, api.SnapshotRequest{Ref: ref, Adopt: id}, options...); err != nil {
		return err
	}
	return c.DeleteSnapshot(ctx, ref, options...)
}

func retainedRef(namespace string, id types.UID) v1alpha1.Ref {
	return v1alpha1.Ref{Namespace: namespace, Name: "retained-" + string(id)}
}
