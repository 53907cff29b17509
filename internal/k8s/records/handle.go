package records

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// VolumeByHandle reads the volume that has a dataset now. A PV's handle cannot change,
// so the name in it may be that of an earlier record, even in another namespace.
func (c *Client) VolumeByHandle(ctx context.Context, handle v1alpha1.Ref) (*v1alpha1.Volume, error) {
	volume, err := c.Volumes(handle.Namespace).Get(ctx, handle.Name, metav1.GetOptions{})
	if IgnoreNotFound(err) != nil || err == nil && volume.DatasetID() == handle.UID {
		return volume, err
	}
	holders, err := c.PlacedVolumes(ctx, fields.OneTermEqualSelector(v1alpha1.FieldDatasetID, string(handle.UID)))
	if err != nil {
		return nil, err
	}
	if len(holders) == 0 || handle.UID == "" {
		return nil, apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("volumes").GroupResource(), handle.Name)
	}
	return &holders[0], nil
}

// PlacedVolumes lists the volumes of every namespace by fields of their status. It
// leaves out those that the API server selects for a status that was only restored.
func (c *Client) PlacedVolumes(ctx context.Context, selector fields.Selector) ([]v1alpha1.Volume, error) {
	list, err := c.Volumes("").List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(volume v1alpha1.Volume) bool { return volume.Status.Placement == nil }), nil
}
