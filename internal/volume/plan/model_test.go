package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// maker is what made a record.
type maker string

const (
	byUser    maker = ""
	byRequest maker = "a-run"
	byClaim   maker = "claim-uid"
	byTask    maker = "task/lab/t1"
)

// model is a volume's world, and what each step does to it.
type model struct {
	plan.VolumeWorld
	made int
	// rolledBack holds the serial of each rollback that was carried out.
	rolledBack []int64
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

func storage(bytes int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *quantity(bytes)}
}

func metaOf(by maker, uid types.UID) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Namespace: "lab", Name: "data", UID: uid}
	if by != byUser {
		object.Annotations, object.Finalizers = map[string]string{api.AnnotationMaker: string(by), api.AnnotationDatasetID: string(plan.NewDataset)}, []string{api.VolumeFinalizer}
	}
	if by == byTask {
		object.Labels = map[string]string{api.LabelTaskID: "t1", api.LabelInstallation: "lab"}
	}
	return object
}

// newModel returns a world in which a volume has just been asked for.
func newModel(by maker) *model {
	m := &model{}
	if by != byClaim {
		m.record(by)
		return m
	}
	m.Claim = &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "data", UID: types.UID(byClaim), Annotations: map[string]string{plan.AnnotationProvisioner: api.Driver}},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new("zfs"), Resources: corev1.VolumeResourceRequirements{Requests: storage(8)}},
	}
	return m
}

func (m *model) record(by maker) {
	m.made++
	m.Volume = &v1alpha1.Volume{ObjectMeta: metaOf(by, types.UID(fmt.Sprint(m.made))), Spec: v1alpha1.VolumeSpec{Size: *quantity(8)}}
	if by == byClaim {
		m.Volume.Name = api.ProvisionedVolume(v1alpha1.RefTo(m.Claim)).Name
		m.Volume.Spec.Claim = &v1alpha1.VolumeClaim{Name: "data", UID: m.Claim.UID}
	}
}

// run takes the steps of a plan, at most limit of them, and reports whether it had any.
func (m *model) run(limit int) bool {
	operations := m.Plan().Operations
	for _, o := range operations {
		for _, step := range o.Steps {
			if limit--; limit >= 0 {
				m.onAttachment(o, step)
				m.onLifecycle(step)
				m.onService(o, step)
				m.onRollback(o, step)
			}
		}
	}
	return len(operations) > 0
}

func (m *model) onLifecycle(step payload.VolumeStep) {
	switch v := m.Volume; {
	case step == payload.RecordClaim:
		m.record(byClaim)
	case step == payload.ReclaimVolume && v == nil:
		m.PersistentVolumes = nil
	case v == nil:
	case step == payload.RecordVolume:
		v.Finalizers = []string{api.VolumeFinalizer}
	case step == payload.AdoptVolume && plan.NotedID(v) != "":
		v.Status.DatasetID = plan.NotedID(v)
		m.place()
	case step == payload.PlaceVolume:
		m.place()
		metav1.SetMetaDataAnnotation(&v.ObjectMeta, api.AnnotationDatasetID, string(v.DatasetID()))
	case step == payload.ServeVolume:
		m.onService(payload.VolumeOperation{}, payload.SyncVolume)
		phase.Set(v, v1alpha1.ReasonAvailable)
	case step == payload.PublishVolume && v.Spec.Claim != nil:
		m.publish()
	case step == payload.MarkVolume, step == payload.ReclaimVolume:
		phase.Set(v, v1alpha1.ReasonDeleting)
		v.DeletionTimestamp = new(metav1.Unix(1, 0))
	case step == payload.VacateVolume:
		m.PersistentVolumes = nil
	case step == payload.ForgetVolume:
		m.Volume = nil
	}
}

func (m *model) place() {
	if v := m.Volume; v.Status.Placement == nil {
		v.Status.Placement, v.Status.GrantedBytes = &v1alpha1.Placement{Owner: "alpha"}, v.Spec.Size.Value()
		phase.Set(v, v1alpha1.ReasonCreating)
	}
}

func (m *model) publish() {
	v := m.Volume
	if m.Claim == nil {
		return
	}
	if m.Claim.Annotations[api.AnnotationDatasetID] = string(v.DatasetID()); v.Status.PersistentVolume != "" {
		return
	}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: plan.PersistentVolumeName(v), Finalizers: []string{api.VolumeFinalizer}},
		Spec:       api.PersistentVolumeSpec(v), Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	m.PersistentVolumes, v.Status.PersistentVolume = []*corev1.PersistentVolume{pv}, pv.Name
	m.Claim.Spec.VolumeName, m.Claim.Status.Phase, m.Claim.Status.Capacity = pv.Name, corev1.ClaimBound, pv.Spec.Capacity
}

func (m *model) onService(o payload.VolumeOperation, step payload.VolumeStep) {
	switch v := m.Volume; {
	case v == nil:
	case step == payload.GrantGrowth:
		v.Status.GrantedBytes, v.Spec.Size = max(v.Status.GrantedBytes, o.Bytes), *quantity(max(v.Spec.Size.Value(), o.Bytes))
	case step == payload.RaiseClaim:
		m.Claim.Spec.Resources.Requests = storage(o.Bytes)
	case step == payload.SyncVolume:
		v.Status.Capacity, v.Status.Compression = quantity(v.Status.GrantedBytes), v.Spec.Compression
	case step == payload.PublishCapacity && len(m.PersistentVolumes) > 0:
		if m.PersistentVolumes[0].Spec.Capacity = storage(v.Status.Capacity.Value()); m.Claim != nil {
			m.Claim.Status.Capacity = storage(v.Status.Capacity.Value())
		}
	case step == payload.RecordAttributes:
		v.Spec.Compression = o.AttributesClass
	case step == payload.PublishAttributes:
		m.Claim.Status.CurrentVolumeAttributesClassName, m.PersistentVolumes[0].Spec.VolumeAttributesClassName = &o.AttributesClass, &o.AttributesClass
	case step == payload.ClearStall:
		meta.RemoveStatusCondition(v.Conditions(), v1alpha1.ConditionStalled)
	}
}

func (m *model) onRollback(o payload.VolumeOperation, step payload.VolumeStep) {
	switch v := m.Volume; {
	case v == nil:
	case step == payload.ServeVolume && v.Spec.Rollback != nil:
		v.Status.RollbackSerial = v.Spec.Rollback.Serial
	case step == payload.BeginRollback:
		v.Status.RollbackSerial = o.Rollback.Serial
		v.Status.Rollback = &v1alpha1.RollbackStatus{State: v1alpha1.RollbackRunning, Delete: []v1alpha1.SnapshotID{{Name: "later"}}}
	case step == payload.RollBackDataset && v.RollingBack():
		v.Status.Rollback.State, m.rolledBack = v1alpha1.RollbackDone, append(m.rolledBack, v.Status.RollbackSerial)
	case step == payload.FinishRollback:
		v.Status.Rollback.Delete = nil
	}
}

func (m *model) onAttachment(o payload.VolumeOperation, step payload.VolumeStep) {
	switch i := slices.IndexFunc(m.Attachments, func(at *storagev1.VolumeAttachment) bool { return at.Name == o.Subject.Name }); {
	case i < 0:
	case step == payload.GrantAttachment:
		m.Attachments[i].Finalizers = []string{api.VolumeFinalizer}
	case step == payload.ConfirmAttachment:
		m.Attachments[i].Status.Attached = true
	case step == payload.ForgetAttachment:
		m.Attachments = slices.Delete(m.Attachments, i, i+1)
	}
}

// edit makes one of the changes that users and Kubernetes make to a volume that they want to keep.
func (m *model) edit(random *rand.Rand) {
	v, bound := m.Volume, m.Claim != nil && m.Claim.Status.Phase == corev1.ClaimBound
	switch roll := random.IntN(9); {
	case v == nil:
	case roll == 0:
		v.Spec.Size = *quantity(v.Spec.Size.Value() + random.Int64N(8))
	case roll == 1:
		v.Spec.Compression = fmt.Sprint("gzip-", random.IntN(3))
	case roll == 2 && bound:
		m.Claim.Spec.Resources.Requests = storage(m.Claim.Spec.Resources.Requests.Storage().Value() + random.Int64N(8))
	case roll == 3 && bound:
		m.Claim.Spec.VolumeAttributesClassName = new(fmt.Sprint("zstd-", random.IntN(3)))
	case roll == 4:
		m.Attachments = append(m.Attachments, &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(random.Uint64())}})
	case roll == 5 && len(m.Attachments) > 0 && len(m.Attachments[0].Finalizers) > 0:
		m.Attachments[0].DeletionTimestamp = new(metav1.Unix(1, 0))
	case roll == 7:
		v.Spec.Rollback = &v1alpha1.Rollback{Serial: 1 + random.Int64N(4)}
	case roll == 8:
		v.Spec.AutoGrow, v.Status.FullBytes = &v1alpha1.AutoGrow{Limit: *quantity(random.Int64N(32))}, 1
	case roll == 6:
		meta.SetStatusCondition(v.Conditions(), metav1.Condition{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue})
	}
}

// deleteClaim leaves its PV, if it has one, released.
func (m *model) deleteClaim() {
	m.Claim = nil
	for _, pv := range m.PersistentVolumes {
		pv.Status.Phase = corev1.VolumeReleased
	}
}
