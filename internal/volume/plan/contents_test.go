package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

const (
	deletePolicy = snapshotv1.VolumeSnapshotContentDelete
	retainPolicy = snapshotv1.VolumeSnapshotContentRetain
)

// contentModel is a snapshot's world with contents, and what each step does to it.
type contentModel struct {
	plan.SnapshotWorld
	// first is the content that the world began with, even once it has gone.
	first       *plan.Content
	made, taken int
}

// newContent returns a content of the namespace "lab" that names a snapshot or, with no handle, asks for one.
func newContent(name, handle string, policy snapshotv1.DeletionPolicy) *plan.Content {
	content := &plan.Content{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Finalizers: []string{plan.ContentFinalizer}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			DeletionPolicy: policy, VolumeSnapshotRef: corev1.ObjectReference{Namespace: "lab", Name: name, UID: "asking"},
			Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &handle},
		},
	}
	if handle == "" {
		content.Spec.Source = snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("lab/data/1")}
	}
	return content
}

func newContentModel(policy snapshotv1.DeletionPolicy) *contentModel {
	first := newContent("first", "", policy)
	return &contentModel{first: first, SnapshotWorld: plan.SnapshotWorld{Contents: []*plan.Content{first}}}
}

func release(content *plan.Content) {
	content.DeletionTimestamp, content.Annotations = new(metav1.Unix(1, 0)), map[string]string{plan.AnnotationSnapshotDeleted: "yes"}
}

func (m *contentModel) record() {
	m.made++
	m.Snapshot = &v1alpha1.Snapshot{ObjectMeta: metaOf(maker(plan.ContentMaker(m.first)), types.UID(fmt.Sprint(m.made)))}
	m.Snapshot.Name = "snapshot-asking"
}

// run takes the steps of a plan, at most limit of them, and reports whether it had any.
func (m *contentModel) run(limit int) bool {
	operations := m.Plan().Operations
	for _, o := range operations {
		for _, step := range o.Steps {
			if limit--; limit >= 0 {
				m.take(step, slices.IndexFunc(m.Contents, func(content *plan.Content) bool { return content.Name == o.Subject.Name }))
			}
		}
	}
	return len(operations) > 0
}

func (m *contentModel) take(step payload.VolumeStep, content int) {
	switch s := m.Snapshot; step {
	case payload.RecordContent:
		m.record()
	case payload.PublishContent:
		state := plan.WantedState(m.Contents[content], s)
		m.Contents[content].Status = &snapshotv1.VolumeSnapshotContentStatus{
			ReadyToUse: &state.Ready, SnapshotHandle: &state.Handle, RestoreSize: &state.Bytes, CreationTime: &state.Taken,
			Error: &snapshotv1.VolumeSnapshotError{Message: &state.Problem},
		}
	case payload.ReleaseContent:
		m.Contents = slices.Delete(m.Contents, content, content+1)
	case payload.PinSnapshot:
		s.Status.Placement, s.Status.Content = &v1alpha1.Placement{Owner: "alpha"}, &v1alpha1.Content{Size: *quantity(8)}
		s.Annotations[api.AnnotationDatasetID] = string(s.UID)
		phase.Set(s, v1alpha1.ReasonCreating)
	case payload.TakeSnapshot:
		m.taken++
		phase.Set(s, v1alpha1.ReasonAvailable)
	case payload.MarkSnapshot:
		phase.Set(s, v1alpha1.ReasonDeleting)
		s.DeletionTimestamp = new(metav1.Unix(1, 0))
	case payload.ForgetSnapshot:
		m.Snapshot = nil
	default:
	}
}

func (m *contentModel) settle(t *testing.T) {
	t.Helper()
	for rounds := 0; m.run(everyStep); rounds++ {
		require.Less(t, rounds, 8, "it still plans %q", names(m.Plan()))
	}
}

func readyModel(t *testing.T, policy snapshotv1.DeletionPolicy) *contentModel {
	t.Helper()
	m := newContentModel(policy)
	m.settle(t)
	require.True(t, plan.StateOf(m.first).Ready)
	return m
}

func TestAContentGetsOneSnapshotAndItsPolicyAppliesWheneverItIsDeleted(t *testing.T) {
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		policy := []snapshotv1.DeletionPolicy{deletePolicy, retainPolicy}[random.IntN(2)]
		m := newContentModel(policy)
		for range random.IntN(6) {
			m.run(random.IntN(4))
		}
		if plan.StateOf(m.first).Ready {
			require.Equal(t, 1, m.taken, "seed %d", seed)
			require.Equal(t, "lab/snapshot-asking/1", plan.StateOf(m.first).Handle, "seed %d", seed)
		}
		wasTaken := m.taken > 0

		release(m.first)
		for range random.IntN(6) {
			m.run(random.IntN(3))
			require.False(t, policy == deletePolicy && len(m.Contents) == 0 && m.Snapshot != nil, "seed %d: the content went before its snapshot", seed)
		}
		m.settle(t)
		require.Empty(t, m.Contents, "seed %d", seed)
		require.LessOrEqual(t, m.made, 1, "seed %d", seed)
		if policy == deletePolicy {
			require.Nil(t, m.Snapshot, "seed %d", seed)
		} else if wasTaken {
			require.NotNil(t, m.Snapshot, "seed %d", seed)
			require.Equal(t, v1alpha1.ReasonAvailable, phase.Of(m.Snapshot), "seed %d", seed)
		}
	}
}

func TestARecordThatIsWrittenAfterItsContentHasGoneIsDeletedUntaken(t *testing.T) {
	m := newContentModel(retainPolicy)
	m.Contents = nil
	m.record()
	m.settle(t)
	assert.Nil(t, m.Snapshot)
	assert.Zero(t, m.taken)
}

func TestAContentWhoseSnapshotIsDeletedSaysSoAndGetsNoOther(t *testing.T) {
	m := readyModel(t, deletePolicy)
	m.Snapshot.DeletionTimestamp = new(metav1.Unix(1, 0))
	m.settle(t)
	assert.Nil(t, m.Snapshot)
	assert.False(t, plan.StateOf(m.first).Ready)
	assert.Contains(t, plan.StateOf(m.first).Problem, "has been deleted")

	m.record()
	m.take(payload.PinSnapshot, 0)
	m.settle(t)
	assert.Contains(t, plan.StateOf(m.first).Problem, "is another one of that name")
	release(m.first)
	m.settle(t)
	assert.NotNil(t, m.Snapshot, "the policy is not for a later snapshot of that name")
}

func TestAFailedSnapshotShowsWhyAndIsNotRetained(t *testing.T) {
	m := newContentModel(retainPolicy)
	m.run(1)
	phase.Set(m.Snapshot, v1alpha1.ReasonFailed)
	m.Snapshot.Status.Conditions = append(m.Snapshot.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionStalled, Message: "no room"})
	m.settle(t)
	assert.Equal(t, plan.ContentState{Problem: "no room"}, plan.StateOf(m.first))
	release(m.first)
	m.settle(t)
	assert.Nil(t, m.Snapshot)
	assert.Empty(t, m.Contents)
}

func TestASnapshotOutlivesADeletedContentWhileAVolumeSnapshotOrAnotherContentNeedsIt(t *testing.T) {
	m := readyModel(t, deletePolicy)
	m.first.DeletionTimestamp = new(metav1.Unix(1, 0))
	assert.Empty(t, m.Plan().Operations)

	second := newContent("second", plan.StateOf(m.first).Handle, deletePolicy)
	m.Contents = append(m.Contents, second)
	release(m.first)
	m.settle(t)
	assert.Equal(t, []*plan.Content{second}, m.Contents)
	assert.True(t, plan.StateOf(second).Ready)
	release(second)
	m.settle(t)
	assert.Nil(t, m.Snapshot)
}

func TestAHandleThatIsMalformedOrOfAnotherNamespaceNamesNoSnapshot(t *testing.T) {
	for handle, says := range map[string]string{"theirs/monday/1": "of the namespace theirs", "monday": "must be NAMESPACE/", "lab/../1": "must be NAMESPACE/"} {
		content := newContent("static", handle, deletePolicy)
		ref, err := plan.BehindContent(content)
		require.ErrorContains(t, err, says)
		assert.Equal(t, "lab/snapshot-static", ref.String())
		assert.False(t, plan.Names(content, &v1alpha1.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "theirs", Name: "monday", UID: "1"}}))
		assert.Equal(t, []string{"update the status of"}, names(plan.SnapshotWorld{Contents: []*plan.Content{content}}.Plan()))
	}
}

func TestOnlyThePolicyDeleteLetsANamespaceDestroyTheSnapshotOfAContent(t *testing.T) {
	retention := func(m *contentModel) v1alpha1.RetainReason {
		reason, decided := m.ContentRetention()
		require.True(t, decided)
		return reason
	}
	assert.Equal(t, v1alpha1.RetainPolicy, retention(readyModel(t, retainPolicy)))

	m := readyModel(t, deletePolicy)
	assert.Empty(t, retention(m))
	m.Contents = append(m.Contents, newContent("second", plan.StateOf(m.first).Handle, retainPolicy))
	assert.Equal(t, v1alpha1.RetainPolicy, retention(m))
	m.Contents = nil
	assert.Equal(t, v1alpha1.RetainPolicy, retention(m))

	delete(m.Snapshot.Annotations, api.AnnotationMaker)
	_, decided := m.ContentRetention()
	assert.False(t, decided)
}
