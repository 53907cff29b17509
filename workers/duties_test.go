package workers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

func TestAVolumeCallsForTheWorkflowThatWouldBringItToRest(t *testing.T) {
	begun := func(v *v1alpha1.Volume) {
		v.Annotations, v.Status = map[string]string{api.AnnotationMaker: "run"}, v1alpha1.VolumeStatus{}
	}
	deleted := func(v *v1alpha1.Volume) { v.DeletionTimestamp = new(metav1.Now()) }
	for name, row := range map[string]struct {
		arrange func(*v1alpha1.Volume)
		want    string
	}{
		"at rest":           {func(*v1alpha1.Volume) {}, ""},
		"applied by hand":   {func(v *v1alpha1.Volume) { v.Status = v1alpha1.VolumeStatus{} }, "volume/lab/data/create after 0s"},
		"half made":         {begun, "volume/lab/data/create after 1m0s, volume/lab/data/undo after 5s"},
		"half made by task": {func(v *v1alpha1.Volume) { begun(v); v.Labels = map[string]string{api.LabelTaskID: "t"} }, ""},
		"half imported":     {func(v *v1alpha1.Volume) { begun(v); v.Spec.ImportPath = "tank/old" }, "volume/lab/data/undo after 5s"},
		"without its PV":    {func(v *v1alpha1.Volume) { v.Spec.Claim = &v1alpha1.VolumeClaim{} }, "volume/lab/data/create after 0s"},
		"failed":            {func(v *v1alpha1.Volume) { records.SetPhase(v, v1alpha1.ReasonFailed) }, ""},
		"granted more":      {func(v *v1alpha1.Volume) { v.Status.GrantedBytes = 2048 }, "volume/lab/data/expand/2048 after 0s"},
		"recompressed":      {func(v *v1alpha1.Volume) { v.Spec.Compression = "lz4" }, "volume/lab/data/modify after 0s"},
		"deleted":           {deleted, "volume/lab/data/delete after 0s"},
		"half deleted":      {func(v *v1alpha1.Volume) { records.SetPhase(v, v1alpha1.ReasonDeleting) }, "volume/lab/data/delete after 1m0s"},
		"held by another":   {func(v *v1alpha1.Volume) { deleted(v); v.Finalizers = []string{"other"} }, ""},
	} {
		size := resource.MustParse("1Ki")
		volume := &v1alpha1.Volume{
			ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "data", Finalizers: []string{api.VolumeFinalizer}},
			Spec:       v1alpha1.VolumeSpec{Size: size},
			Status:     v1alpha1.VolumeStatus{Capacity: &size, GrantedBytes: size.Value()},
		}
		records.SetPhase(volume, v1alpha1.ReasonAvailable)
		row.arrange(volume)
		var got []string
		for _, d := range volumeDuties(volume) {
			got = append(got, d.id+" after "+d.grace.String())
		}
		assert.Equal(t, row.want, strings.Join(got, ", "), name)
	}
}

func TestARetainedPVIsJudgedOnlyOnceItsVolumeIsGone(t *testing.T) {
	volume := &v1alpha1.Volume{ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "data", UID: "first"}}
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{api.VolumeFinalizer}}}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: api.Driver, VolumeHandle: api.VolumeHandle(v1alpha1.RefTo(volume))}
	pv.Spec.PersistentVolumeReclaimPolicy, pv.Status.Phase = corev1.PersistentVolumeReclaimRetain, corev1.VolumeReleased
	known := cache.NewStore(cache.MetaNamespaceKeyFunc)
	assert.Len(t, persistentVolumeDuties(pv, known), 1)

	require.NoError(t, known.Add(volume))
	assert.Empty(t, persistentVolumeDuties(pv, known))

	volume.UID = "namesake"
	assert.Len(t, persistentVolumeDuties(pv, known), 1)

	pv.Status.Phase = corev1.VolumeBound
	assert.Empty(t, persistentVolumeDuties(pv, known))
}

func TestARecordIsEitherFinishedOrUndoneAndNeitherWhileItsMakerIsInDoubt(t *testing.T) {
	duties := volumeDuties(&v1alpha1.Volume{ObjectMeta: metav1.ObjectMeta{Name: "data", Annotations: map[string]string{api.AnnotationMaker: "run"}}})
	for name, row := range map[string]struct {
		status enums.WorkflowExecutionStatus
		err    error
		want   []string
	}{
		"terminated": {status: enums.WORKFLOW_EXECUTION_STATUS_TERMINATED, want: []string{api.WorkflowCreateVolume}},
		"forgotten":  {err: serviceerror.NewNotFound("gone"), want: []string{api.WorkflowCreateVolume}},
		"failed":     {status: enums.WORKFLOW_EXECUTION_STATUS_FAILED, want: []string{api.WorkflowDeleteVolume}},
		"canceled":   {status: enums.WORKFLOW_EXECUTION_STATUS_CANCELED, want: []string{api.WorkflowDeleteVolume}},
		"in doubt":   {err: serviceerror.NewUnavailable("down")},
	} {
		var got []string
		for _, d := range duties {
			require.Equal(t, "run", d.maker.RunID)
			if d.allowedBy(row.status, row.err) {
				got = append(got, d.workflow)
			}
		}
		assert.Equal(t, row.want, got, name)
	}
}
