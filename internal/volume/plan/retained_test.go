package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

func TestARestoredRecordLooksForItsDatasetAndIsNeverEndedByWhatWasRestoredBesideIt(t *testing.T) {
	eachLife(t, func(m *model, _ maker, seed uint64) {
		m.settle(t, seed)
		id, claim := m.Volume.UID, m.Claim
		m.Volume.UID, m.Volume.Status, m.Attachments = "restored", v1alpha1.VolumeStatus{}, nil
		if m.deleteClaim(); seed%2 == 0 {
			m.PersistentVolumes = nil
		}

		require.Equal(t, []string{"create"}, names(m.Plan()), "seed %d", seed)
		assert.Equal(t, payload.DatasetQuery{ID: id, Required: true}, m.Plan().Operations[0].Query, "seed %d", seed)
		for steps := range 8 {
			m.run(steps)
			require.Subset(t, []string{"create"}, names(m.Plan()), "seed %d", seed)
		}
		m.Claim = claim
		m.settle(t, seed)
		assert.Equal(t, id, m.Volume.DatasetID(), "seed %d", seed)
	})
}

func TestOnlyARecordThatMayHaveHadADatasetLooksForOne(t *testing.T) {
	name := v1alpha1.Ref{Namespace: "lab", Name: "data"}
	for what, c := range map[string]struct {
		by    maker
		noted string
		want  payload.DatasetQuery
	}{
		"a request's":                 {by: byRequest, noted: string(plan.NewDataset)},
		"a plain manifest":            {by: byUser, want: payload.DatasetQuery{Record: name}},
		"a backup that notes no ID":   {by: byRequest, want: payload.DatasetQuery{Record: name, Required: true}},
		"a backup of a task's record": {by: byTask, noted: "old", want: payload.DatasetQuery{ID: "old", Required: true}},
	} {
		m := newModel(c.by)
		metav1.SetMetaDataAnnotation(&m.Volume.ObjectMeta, api.AnnotationDatasetID, c.noted)
		require.Len(t, m.Plan().Operations, 1, what)
		assert.Equal(t, c.want, m.Plan().Operations[0].Query, what)
	}
}

func TestANamespaceTakesAlongOnlyWhatItsPolicyDeletes(t *testing.T) {
	for what, c := range map[string]struct {
		arrange func(*v1alpha1.Volume, *corev1.PersistentVolume)
		want    v1alpha1.RetainReason
	}{
		"the policy Delete": {func(*v1alpha1.Volume, *corev1.PersistentVolume) {}, ""},
		"the policy Retain": {func(_ *v1alpha1.Volume, pv *corev1.PersistentVolume) {
			pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		}, v1alpha1.RetainNamespace},
		"a claim elsewhere": {func(_ *v1alpha1.Volume, pv *corev1.PersistentVolume) {
			pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "other"}
		}, v1alpha1.RetainRebound},
		"a restored PV that is not bound yet": {func(v *v1alpha1.Volume, _ *corev1.PersistentVolume) {
			v.Status.DatasetID, v.Status.PersistentVolume = "old", ""
		}, v1alpha1.RetainNamespace},
	} {
		m := newModel(byClaim)
		m.settle(t, 0)
		c.arrange(m.Volume, m.PersistentVolumes[0])
		assert.Equal(t, c.want, plan.InNamespaceDeletion(m.Volume, m.PersistentVolumes[0]), what)
		assert.Equal(t, v1alpha1.RetainNamespace, plan.InNamespaceDeletion(m.Volume, nil), "%s, once the PV is deleted", what)
	}
}

func TestADeletionThatRetainsEndsWithoutDestroying(t *testing.T) {
	for _, reason := range []v1alpha1.RetainReason{v1alpha1.RetainNamespace, v1alpha1.RetainRebound, v1alpha1.RetainCRD, v1alpha1.RetainUndone} {
		m := newModel(byClaim)
		m.settle(t, 0)
		m.onLifecycle(payload.MarkVolume)
		phase.Retain(m.Volume, reason)
		require.Equal(t, []string{"delete"}, names(m.Plan()))
		assert.NotContains(t, m.Plan().Operations[0].Steps, payload.DestroyVolume, reason)
		assert.Contains(t, m.Plan().Operations[0].Steps, payload.ForgetVolume, reason)
	}
}

func TestABoundPVGetsARecordOnceItIsLetGoOfOrAPodNeedsIt(t *testing.T) {
	m := newModel(byClaim)
	m.settle(t, 0)
	id, pv := m.Volume.UID, m.PersistentVolumes[0]
	m.Volume, pv.Spec.ClaimRef = nil, &corev1.ObjectReference{Namespace: "other", Name: "mine", UID: "c"}
	assert.Empty(t, names(m.Plan()))

	m.Attachments = []*storagev1.VolumeAttachment{{}}
	assert.Equal(t, []string{"attach", "record the volume of"}, names(m.Plan()))

	m.Attachments, pv.Finalizers = nil, nil
	request := m.Plan().Operations[0].Request
	assert.Equal(t, v1alpha1.Ref{Namespace: "other", Name: "pvc-c"}, request.Ref)
	assert.Equal(t, id, request.Adopt)

	pv.Status.Phase = corev1.VolumeReleased
	assert.Empty(t, names(m.Plan()), "a retained PV stays")
}
