package records

import (
	"context"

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
	holders, err := c.Volumes("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(v1alpha1.FieldDatasetID, string(handle.UID)).String()})
	if err != nil {
		return nil, err
	}
	if len(holders.Items) == 0 || handle.UID == "" {
		return nil, apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("volumes").GroupResource(), handle.Name)
	}
	return &holders.Items[0], nil
}
