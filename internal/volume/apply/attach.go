package apply

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedstoragev1 "k8s.io/client-go/kubernetes/typed/storage/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

var used = metav1.Condition{Type: v1alpha1.ConditionUsed, Status: metav1.ConditionTrue, Reason: "Attached"}

// GrantAttachment records on a volume that a node may use it. It returns no Ref
// if the attachment is no longer wanted.
func (c *Cluster) GrantAttachment(ctx context.Context, name string) (payload.Located, error) {
	attachment, handle, err := c.holdAttachment(ctx, name)
	if attachment == nil {
		return payload.Located{}, err
	}
	volume, err := c.Records.VolumeByHandle(ctx, handle)
	if err != nil {
		return payload.Located{}, err
	}
	ref, granted := v1alpha1.RefTo(volume), v1alpha1.Attachment{Name: name, Node: attachment.Spec.NodeName}
	if granted.Addresses, err = c.addressesOf(ctx, granted.Node); err == nil && volume.Spec.Protocol == v1alpha1.NVMe {
		err = c.issueHostNQN(ctx, attachment)
	}
	if err != nil {
		return payload.Located{}, err
	}
	volume, err = c.grant(ctx, ref, func(volume *v1alpha1.Volume) error {
		known := slices.ContainsFunc(volume.Status.Attachments, func(at v1alpha1.Attachment) bool { return at.Name == name })
		if err := checkServed(volume); err != nil || known {
			return err
		}
		if volume.Spec.Protocol == v1alpha1.NVMe {
			if node, err := c.attachedNode(ctx, volume); node != "" {
				return api.Waitf(api.CauseMount, "%s is still attached to node %s", ref, node)
			} else if err != nil {
				return err
			}
			volume.Status.Attachments = nil
		}
		volume.Status.Attachments = append(volume.Status.Attachments, granted)
		meta.SetStatusCondition(volume.Conditions(), used)
		return nil
	})
	if err == nil {
		_, err = c.noteAddresses(ctx, granted)
	}
	if err != nil {
		return payload.Located{}, err
	}
	return locate(volume, volume.Status.Placement), nil
}

// addressesOf returns the IP addresses of a node that may be granted a volume.
func (c *Cluster) addressesOf(ctx context.Context, name string) (addresses []string, _ error) {
	node, err := k8s.Optional(c.Kubernetes.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}))
	if node == nil {
		return nil, cmp.Or(err, error(api.Waitf(api.CauseMount, "there is no node %s", name)))
	}
	if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }) {
		return nil, api.Waitf(api.CauseMount, "node %s has the taint %s", name, corev1.TaintNodeOutOfService)
	}
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil {
			addresses = append(addresses, ip.String())
		}
	}
	if len(addresses) == 0 {
		return nil, api.Waitf(api.CauseMount, "node %s has reported no IP address", name)
	}
	return addresses, nil
}

// issueHostNQN gives an attachment its secret, which kubelet passes to the node
// plugin. It stays out of the volume's record, which tenants and histories show.
func (c *Cluster) issueHostNQN(ctx context.Context, attachment *storagev1.VolumeAttachment) error {
	_, err := records.UpdateStatus(ctx, c.attachments(), v1alpha1.RefTo(attachment), func(attachment *storagev1.VolumeAttachment) error {
		if status := &attachment.Status; !status.Attached && status.AttachmentMetadata == nil {
			status.AttachmentMetadata = export.NewMetadata(attachment.Name)
		}
		return nil
	})
	return err
}

// holdAttachment adds the finalizer, and notes the volume because the PV may be
// gone by the time of the detach. It returns nil for one that is going.
func (c *Cluster) holdAttachment(ctx context.Context, name string) (*storagev1.VolumeAttachment, v1alpha1.Ref, error) {
	attachment, err := records.Get(ctx, c.attachments(), v1alpha1.Ref{Name: name})
	if err != nil || records.Deleting(attachment) {
		return nil, v1alpha1.Ref{}, records.IgnoreNotFound(err)
	}
	if attachment.Spec.Source.PersistentVolumeName == nil {
		return nil, v1alpha1.Ref{}, api.Permanentf("%s serves only PersistentVolumes", api.Driver)
	}
	pv, err := records.Get(ctx, c.persistentVolumes(), v1alpha1.Ref{Name: *attachment.Spec.Source.PersistentVolumeName})
	if err != nil {
		return nil, v1alpha1.Ref{}, err
	}
	ref, ours := plan.BehindPV(pv)
	if !ours {
		return nil, v1alpha1.Ref{}, api.Permanentf("the volume handle of the PV %s must be NAMESPACE/NAME/UID of a Volume", pv.Name)
	}
	attachment, err = records.Patch(ctx, c.attachments(), v1alpha1.RefTo(attachment), func(current *storagev1.VolumeAttachment) k8s.Fields {
		if records.HasFinalizer(current) || records.Deleting(current) {
			return nil
		}
		return k8s.Fields{"metadata": k8s.Fields{
			"finalizers":  append(current.Finalizers, api.VolumeFinalizer),
			"annotations": k8s.Fields{api.AnnotationVolume: api.VolumeHandle(ref)},
		}}
	})
	if err != nil || records.Deleting(attachment) {
		return nil, v1alpha1.Ref{}, records.IgnoreNotFound(err)
	}
	return attachment, ref, nil
}

// ConfirmAttachment tells Kubernetes that the node may mount.
func (c *Cluster) ConfirmAttachment(ctx context.Context, name string) error {
	_, err := records.UpdateStatus(ctx, c.attachments(), v1alpha1.Ref{Name: name}, func(attachment *storagev1.VolumeAttachment) error {
		// One without the finalizer is a later attachment of the same name.
		if records.HasFinalizer(attachment) && !records.Deleting(attachment) {
			attachment.Status.Attached, attachment.Status.AttachError = true, nil
		}
		return nil
	})
	return records.IgnoreNotFound(err)
}

// RevokeAttachment takes a node off its volume's record, if the attachment is being deleted.
func (c *Cluster) RevokeAttachment(ctx context.Context, name string) (payload.Located, error) {
	attachment, err := records.Get(ctx, c.attachments(), v1alpha1.Ref{Name: name})
	if err != nil || !records.Deleting(attachment) || !records.HasFinalizer(attachment) {
		return payload.Located{}, records.IgnoreNotFound(err)
	}
	handle, err := api.ParseVolumeHandle(attachment.Annotations[api.AnnotationVolume])
	if err != nil {
		return payload.Located{}, err
	}
	volume, err := c.Records.VolumeByHandle(ctx, handle)
	if err != nil {
		return payload.Located{Ref: handle}, records.IgnoreNotFound(err)
	}
	ref := v1alpha1.RefTo(volume)
	volume, err = records.UpdateStatus(ctx, c.Records.Volumes(ref.Namespace), ref, func(volume *v1alpha1.Volume) error {
		volume.Status.Attachments = slices.DeleteFunc(volume.Status.Attachments, func(at v1alpha1.Attachment) bool { return at.Name == name })
		return nil
	})
	if err != nil {
		return payload.Located{Ref: ref}, records.IgnoreNotFound(err)
	}
	return locate(volume, volume.Status.Placement), nil
}

// ForgetAttachment lets a revoked attachment go.
func (c *Cluster) ForgetAttachment(ctx context.Context, name string) error {
	attachment, err := records.Get(ctx, c.attachments(), v1alpha1.Ref{Name: name})
	if err != nil || !records.Deleting(attachment) {
		return records.IgnoreNotFound(err)
	}
	return records.RemoveFinalizer(ctx, c.attachments(), v1alpha1.RefTo(attachment))
}

// attachedNode returns a node that may be using a volume, or "". A grant whose
// attachment is gone counts for nothing.
func (c *Cluster) attachedNode(ctx context.Context, volume *v1alpha1.Volume) (string, error) {
	for _, granted := range volume.Status.Attachments {
		_, err := records.Get(ctx, c.attachments(), v1alpha1.Ref{Name: granted.Name})
		if err == nil {
			return granted.Node, nil
		}
		if !apierrors.IsNotFound(err) {
			return "", err
		}
	}
	return "", nil
}

func (c *Cluster) attachments() typedstoragev1.VolumeAttachmentInterface {
	return c.Kubernetes.StorageV1().VolumeAttachments()
}
