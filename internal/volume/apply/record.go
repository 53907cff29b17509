package apply

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// pageSize keeps a page of records well within one payload.
const pageSize = 200

// RecordVolume creates a volume's record, or takes charge of the one that the
// request names by UID.
func (c *Cluster) RecordVolume(ctx context.Context, request api.VolumeRequest) (v1alpha1.Ref, error) {
	return ensureRecord(ctx, c.Records.Volumes(request.Ref.Namespace), request.Ref, request.Maker, func() (*v1alpha1.Volume, error) {
		spec, err := c.completeSpec(ctx, request)
		volume := &v1alpha1.Volume{ObjectMeta: recordMeta(request.Ref, request.Labels, request.Maker, request.Adopt), Spec: spec}
		if !request.Patient {
			volume.Annotations[api.AnnotationRefuseIfFull] = "true"
		}
		return volume, err
	})
}

// ConfirmVolume hands a record that a request has made, or one that has failed, to its driver.
func (c *Cluster) ConfirmVolume(ctx context.Context, ref v1alpha1.Ref) error {
	return confirm(ctx, c.Records.Volumes(ref.Namespace), ref)
}

func confirm[T phase.Record](ctx context.Context, store records.Store[T], ref v1alpha1.Ref) error {
	_, err := records.UpdateStatus(ctx, store, ref, func(record T) error {
		if phase.Of(record) != v1alpha1.ReasonAvailable {
			phase.Set(record, v1alpha1.ReasonCreating)
		}
		return checkLive(record)
	})
	return err
}

// recordStore is the client of Volumes or of Snapshots.
type recordStore[T phase.Record] interface {
	records.Store[T]
	Create(ctx context.Context, record T, options metav1.CreateOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// ensureRecord leaves a record in place with its finalizer. It never adopts: a record
// that exists must be named by its UID, or have been made for this maker.
func ensureRecord[T phase.Record](ctx context.Context, store recordStore[T], ref v1alpha1.Ref, maker string, draft func() (T, error)) (v1alpha1.Ref, error) {
	record, err := records.Get(ctx, store, ref)
	if ref.UID == "" && apierrors.IsNotFound(err) {
		if record, err = draft(); err == nil {
			record, err = store.Create(ctx, record, metav1.CreateOptions{})
		}
	}
	if err != nil {
		return v1alpha1.Ref{}, err
	}
	if ref.UID == "" && record.GetAnnotations()[api.AnnotationMaker] != maker {
		return v1alpha1.Ref{}, api.Permanentf("%s already exists; choose another name", ref)
	}
	ref = v1alpha1.RefTo(record)
	if !records.HasFinalizer(record) {
		if record, err = records.AddFinalizer(ctx, store, ref); err != nil {
			return v1alpha1.Ref{}, err
		}
	}
	return ref, checkLive(record)
}

func recordMeta(ref v1alpha1.Ref, labels map[string]string, maker string, adopt types.UID) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: ref.Namespace, Name: ref.Name, Labels: labels,
		Annotations: map[string]string{api.AnnotationMaker: maker, api.AnnotationDatasetID: string(cmp.Or(adopt, plan.NewDataset))},
		Finalizers:  []string{api.VolumeFinalizer},
	}
}

// completeSpec fills what a request leaves empty from its class, then from its source.
func (c *Cluster) completeSpec(ctx context.Context, request api.VolumeRequest) (v1alpha1.VolumeSpec, error) {
	spec := request.Spec
	if request.Class != "" {
		class, err := c.Kubernetes.StorageV1().StorageClasses().Get(ctx, request.Class, metav1.GetOptions{})
		if err != nil {
			return spec, err
		}
		if spec, err = withClass(spec, class); err != nil {
			return spec, err
		}
	}
	if spec.Backup != "" {
		spec.Root = request.Spec.Root // The backup's top folder keeps its owner, whatever the class says.
	}
	if spec.Source == nil {
		return spec, nil
	}
	from, err := c.source(ctx, request.Ref.Namespace, *spec.Source)
	if err != nil {
		return spec, err
	}
	if spec.Protocol == "" {
		spec.Protocol, spec.Raw = from.Protocol, from.Raw
	}
	if spec.Protocol == from.Protocol && !spec.Raw {
		spec.FSType = cmp.Or(spec.FSType, from.FSType)
	}
	if spec.Size.IsZero() {
		// However full its source was, a clone has room for what it may write.
		if spec.Size = from.Size; spec.WriteLimit != nil && spec.Protocol == v1alpha1.NFS {
			spec.Size.Add(*spec.WriteLimit)
		}
	}
	spec.Encrypted = spec.Encrypted || from.key != nil
	return spec, from.admits(spec)
}

// ListVolumes reads a page of volumes.
func (c *Cluster) ListVolumes(ctx context.Context, query api.RecordQuery) (*v1alpha1.VolumeList, error) {
	list, err := c.Records.Volumes(query.Namespace).List(ctx, listOptions(query))
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		list.Items[i].ManagedFields = nil
	}
	return list, nil
}

// ListSnapshots reads a page of snapshots.
func (c *Cluster) ListSnapshots(ctx context.Context, query api.RecordQuery) (*v1alpha1.SnapshotList, error) {
	list, err := c.Records.Snapshots(query.Namespace).List(ctx, listOptions(query))
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		list.Items[i].ManagedFields = nil
	}
	return list, nil
}

func listOptions(query api.RecordQuery) metav1.ListOptions {
	if query.Name != "" {
		return metav1.SingleObject(metav1.ObjectMeta{Name: query.Name})
	}
	return metav1.ListOptions{Limit: pageSize, Continue: query.Continue}
}
