package apply

import (
	"cmp"
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/placement"
	"github.com/stowage-dev/stowage/internal/volume/plan"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

const annotationSelectedNode = "volume.kubernetes.io/selected-node"

// RecordClaim creates the record of the volume that a claim waits for. A claim
// that was restored without its PV names its dataset, and gets no empty one.
func (c *Cluster) RecordClaim(ctx context.Context, ref v1alpha1.Ref) error {
	claim, err := records.Get(ctx, c.claims(ref.Namespace), ref)
	if err != nil || !plan.Unprovisioned(claim) {
		return records.IgnoreNotFound(err)
	}
	if claim, err = c.preferVolumeSnapshot(ctx, claim); err != nil {
		return err
	}
	request := api.VolumeRequest{Ref: api.ProvisionedVolume(ref), Maker: string(claim.UID), Patient: true, Adopt: plan.NotedID(claim)}
	if request.Spec, err = c.resolve(ctx, claim); err == nil {
		_, err = c.RecordVolume(ctx, request)
	}
	return err
}

// resolve returns the volume that a claim and its classes describe.
func (c *Cluster) resolve(ctx context.Context, claim *corev1.PersistentVolumeClaim) (spec v1alpha1.VolumeSpec, err error) {
	class, err := c.Kubernetes.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if err != nil {
		return spec, err
	}
	if spec, err = withClass(specOf(claim), class); err != nil {
		return spec, err
	}
	if err := checkClaim(claim, spec); err != nil {
		return spec, err
	}
	if plan.NotedID(claim) == "" {
		if spec.Source, err = c.dataSource(ctx, claim); err != nil {
			return spec, err
		}
	}
	if name := claim.Spec.VolumeAttributesClassName; name != nil && *name != "" {
		if spec.Compression, err = c.attributes(ctx, *name); err != nil {
			return spec, err
		}
	}
	if node := claim.Annotations[annotationSelectedNode]; node != "" {
		spec.NetworkDomains, err = c.domainOfNode(ctx, claim, node)
	}
	return spec, err
}

func specOf(claim *corev1.PersistentVolumeClaim) v1alpha1.VolumeSpec {
	spec := v1alpha1.VolumeSpec{
		Size:  *claim.Spec.Resources.Requests.Storage(),
		Raw:   claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock,
		Claim: &v1alpha1.VolumeClaim{Name: claim.Name, UID: claim.UID, StorageClass: *claim.Spec.StorageClassName},
	}
	if spec.Size.Value() < zfs.MinSize {
		spec.Size.Set(zfs.MinSize)
	}
	return spec
}

func checkClaim(claim *corev1.PersistentVolumeClaim, spec v1alpha1.VolumeSpec) error {
	shared := slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
	switch {
	case claim.Spec.Selector != nil:
		return api.Permanentf("a claim with a selector cannot be provisioned; remove spec.selector")
	case spec.Protocol == v1alpha1.NVMe && shared:
		return api.Permanentf("an nvme volume serves one node at a time; use ReadWriteOnce, or an nfs class")
	case spec.Protocol == v1alpha1.NFS && spec.Raw:
		return api.Permanentf("an nfs volume cannot be a block device; use volumeMode Filesystem, or an nvme class")
	}
	return nil
}

func (c *Cluster) dataSource(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*v1alpha1.VolumeSource, error) {
	// Only this field keeps a kind that Kubernetes does not know.
	from := claim.Spec.DataSourceRef
	if from == nil {
		return nil, nil
	}
	kind := from.Kind
	if from.APIGroup != nil && *from.APIGroup != "" {
		kind += "." + *from.APIGroup
	}
	switch {
	case from.Namespace != nil && *from.Namespace != claim.Namespace:
		return nil, api.Permanentf("a data source must be in the claim's own namespace")
	case kind == "Snapshot."+v1alpha1.GroupVersion.Group:
		return &v1alpha1.VolumeSource{Snapshot: from.Name}, nil
	case kind == "Volume."+v1alpha1.GroupVersion.Group:
		return &v1alpha1.VolumeSource{Volume: from.Name}, nil
	case kind == kindVolumeSnapshot+"."+snapshotv1.GroupName:
		snapshot, err := c.behindVolumeSnapshot(ctx, v1alpha1.Ref{Namespace: claim.Namespace, Name: from.Name})
		if err != nil {
			return nil, err
		}
		return &v1alpha1.VolumeSource{Snapshot: snapshot.Name}, nil
	case kind == "PersistentVolumeClaim":
		volume, err := c.volumeOfClaim(ctx, v1alpha1.Ref{Namespace: claim.Namespace, Name: from.Name})
		return &v1alpha1.VolumeSource{Volume: volume.Name}, err
	}
	return nil, api.Permanentf("a %s cannot be a data source; name a PersistentVolumeClaim, a VolumeSnapshot, or a Snapshot or Volume of stowage.dev", kind)
}

// domainOfNode hands the claim back to the scheduler if its node can mount nothing.
func (c *Cluster) domainOfNode(ctx context.Context, claim *corev1.PersistentVolumeClaim, name string) ([]v1alpha1.Domain, error) {
	node, err := c.Kubernetes.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if records.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err == nil && node.Labels[api.LabelNetworkDomain] != "" {
		return []v1alpha1.Domain{v1alpha1.Domain(node.Labels[api.LabelNetworkDomain])}, nil
	}
	if err := c.reschedule(ctx, v1alpha1.RefTo(claim)); err != nil {
		return nil, err
	}
	return nil, api.Permanentf("node %s has no label %s, so it runs no node plugin; give the class allowedTopologies, or the Pod a node selector",
		name, api.LabelNetworkDomain)
}

// tryAnotherNode hands a WaitForFirstConsumer claim back to the scheduler if a
// domain other than its node's could take it. The error then has its record
// undone. While no domain could, the claim does better to wait where it is.
func (c *Cluster) tryAnotherNode(ctx context.Context, volume *v1alpha1.Volume, request placement.Request, refusal placement.Refusal) error {
	claim := volume.Spec.Claim
	if claim == nil || claim.UID == "" {
		return nil
	}
	class, err := c.Kubernetes.StorageV1().StorageClasses().Get(ctx, claim.StorageClass, metav1.GetOptions{})
	if err != nil || class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
		return records.IgnoreNotFound(err)
	}
	nodes, err := c.Records.StorageNodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	request.Domains = allowedDomains(class)
	elsewhere, err := placement.Choose(nodes.Items, request)
	if err == nil {
		return cmp.Or(c.reschedule(ctx, plan.ClaimOf(volume)),
			api.Permanentf("the domain %s has room, so another node is asked for; in %v, %v", elsewhere.NetworkDomain, volume.Spec.NetworkDomains, refusal))
	}
	return nil
}

func (c *Cluster) reschedule(ctx context.Context, claim v1alpha1.Ref) error {
	_, err := records.Patch(ctx, c.claims(claim.Namespace), claim, func(*corev1.PersistentVolumeClaim) k8s.Fields {
		return k8s.Fields{"metadata": k8s.Fields{"annotations": k8s.Fields{annotationSelectedNode: nil, plan.AnnotationProvisioner: nil}}}
	})
	return err
}

func (c *Cluster) attributes(ctx context.Context, name string) (compression string, err error) {
	class, err := c.Kubernetes.StorageV1().VolumeAttributesClasses().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return compressionOf(class)
}
