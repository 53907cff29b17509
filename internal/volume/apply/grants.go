package apply

import (
	"context"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

// A volume's record holds a grant for each VolumeAttachment, and the attachment holds
// a copy of the grant's addresses. Either can outlast the other.

// matches reports whether attachment, which is nil if it has gone, is up to date with its grant.
func matches(granted v1alpha1.Attachment, attachment *storagev1.VolumeAttachment) bool {
	return attachment != nil && attachment.Annotations[api.AnnotationAddresses] == strings.Join(granted.Addresses, " ")
}

// SyncGrants drops each grant whose attachment went without a detachment, and copies the addresses of the others.
func (c *Cluster) SyncGrants(ctx context.Context, ref v1alpha1.Ref) error {
	_, err := records.UpdateStatus(ctx, c.Records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
		var kept []v1alpha1.Attachment
		for _, granted := range volume.Status.Attachments {
			attachment, err := k8s.Optional(c.noteAddresses(ctx, granted))
			if err != nil {
				return err
			}
			if attachment != nil {
				kept = append(kept, granted)
			}
		}
		volume.Status.Attachments = kept
		return nil
	})
	return err
}

func (c *Cluster) noteAddresses(ctx context.Context, granted v1alpha1.Attachment) (*storagev1.VolumeAttachment, error) {
	return records.Patch(ctx, c.attachments(), v1alpha1.Ref{Name: granted.Name}, func(current *storagev1.VolumeAttachment) k8s.Fields {
		if matches(granted, current) {
			return nil
		}
		return k8s.Fields{"metadata": k8s.Fields{"annotations": k8s.Fields{api.AnnotationAddresses: strings.Join(granted.Addresses, " ")}}}
	})
}

// stillStale returns those of grants that the API server, too, shows to be out of date.
func (c *Cluster) stillStale(ctx context.Context, grants []v1alpha1.Attachment) (stale []v1alpha1.Attachment, _ error) {
	for _, granted := range grants {
		attachment, err := k8s.Optional(records.Get(ctx, c.attachments(), v1alpha1.Ref{Name: granted.Name}))
		if err != nil {
			return nil, err
		}
		if !matches(granted, attachment) {
			stale = append(stale, granted)
		}
	}
	return stale, nil
}

// inheritAttachments gives an adopted volume the nodes that an earlier record of its dataset
// had granted. Their Pods may still be running, and its first export must admit them.
func (c *Cluster) inheritAttachments(ctx context.Context, ref v1alpha1.Ref) error {
	_, err := c.grant(ctx, ref, func(volume *v1alpha1.Volume) error {
		all, err := c.attachments().List(ctx, metav1.ListOptions{})
		if err != nil || volume.Status.Dataset != "" {
			return err
		}
		volume.Status.Attachments = nil
		for _, at := range all.Items {
			if at.Status.Attached && !records.Deleting(&at) && volumeAttached(&at).UID == volume.DatasetID() {
				addresses := slices.Collect(strings.FieldsSeq(at.Annotations[api.AnnotationAddresses]))
				volume.Status.Attachments = append(volume.Status.Attachments, v1alpha1.Attachment{Name: at.Name, Node: at.Spec.NodeName, Addresses: addresses})
				meta.SetStatusCondition(volume.Conditions(), used)
			}
		}
		return nil
	})
	return err
}
