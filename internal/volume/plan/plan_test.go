package plan_test

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

const seeds, everyStep = 300, 1000

func names(p payload.VolumePlan) (all []string) {
	for _, o := range p.Operations {
		all = append(all, o.Name)
	}
	return all
}

// eachLife calls check with volumes that were edited at random, by a driver that was cut off at random.
// On the way it holds each plan to what is true of a volume that is wanted.
func eachLife(t *testing.T, check func(m *model, by maker, seed uint64)) {
	t.Helper()
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		by := []maker{byUser, byRequest, byClaim}[random.IntN(3)]
		m := newModel(by)
		for range random.IntN(20) {
			m.edit(random)
			before, err := json.Marshal(m)
			require.NoError(t, err)
			planned := m.Plan()
			after, err := json.Marshal(m)
			require.NoError(t, err)
			require.Equal(t, before, after, "seed %d: planning changed the world", seed)
			for _, o := range planned.Operations {
				require.NotContains(t, o.Steps, payload.MarkVolume, "seed %d", seed)
				require.NotContains(t, o.Steps, payload.DestroyVolume, "seed %d", seed)
				require.NotContains(t, o.Steps, payload.ReclaimVolume, "seed %d", seed)
			}
			m.run(random.IntN(5))
		}
		check(m, by, seed)
	}
}

func (m *model) settle(t *testing.T, seed uint64) {
	t.Helper()
	for rounds := 0; m.run(everyStep); rounds++ {
		require.Less(t, rounds, 8, "seed %d: it still plans %q", seed, names(m.Plan()))
	}
}

func TestAVolumeComesToRestWithAllThatWasAskedOfIt(t *testing.T) {
	eachLife(t, func(m *model, by maker, seed uint64) {
		m.settle(t, seed)
		v := m.Volume
		require.True(t, plan.Created(v), "seed %d", seed)
		assert.Equal(t, 1, m.made, "seed %d: the volume was replaced", seed)
		assert.Equal(t, v.Spec.Size.Value(), v.Status.Capacity.Value(), "seed %d", seed)
		assert.Equal(t, v.Spec.Compression, v.Status.Compression, "seed %d", seed)
		assert.GreaterOrEqual(t, v.Status.Capacity.Value(), plan.GrownSize(v), "seed %d", seed)
		assert.False(t, plan.RollbackDue(v), "seed %d", seed)
		assert.IsIncreasing(t, m.rolledBack, "seed %d: a rollback was repeated", seed)
		if asked := v.Spec.Rollback; asked != nil {
			assert.GreaterOrEqual(t, v.Status.RollbackSerial, asked.Serial, "seed %d", seed)
		}
		assert.Nil(t, meta.FindStatusCondition(v.Status.Conditions, v1alpha1.ConditionStalled), "seed %d", seed)
		for _, at := range m.Attachments {
			assert.True(t, at.Status.Attached && at.DeletionTimestamp == nil, "seed %d", seed)
		}
		if by == byClaim {
			assert.GreaterOrEqual(t, v.Status.Capacity.Value(), m.Claim.Spec.Resources.Requests.Storage().Value(), "seed %d", seed)
			assert.Equal(t, v.Status.Capacity.Value(), m.Claim.Status.Capacity.Storage().Value(), "seed %d", seed)
			assert.Equal(t, v.Status.Capacity.Value(), m.PersistentVolumes[0].Spec.Capacity.Storage().Value(), "seed %d", seed)
			assert.Equal(t, m.Claim.Spec.VolumeAttributesClassName, m.Claim.Status.CurrentVolumeAttributesClassName, "seed %d", seed)
		}
	})
}

func TestADeletionLeavesNothingWhereverItBegins(t *testing.T) {
	eachLife(t, func(m *model, by maker, seed uint64) {
		if by == byClaim {
			m.deleteClaim()
		} else if m.Volume.DeletionTimestamp = new(metav1.Unix(1, 0)); len(m.Volume.Finalizers) == 0 {
			require.Nil(t, m.Volume.Status.Placement, "seed %d: nothing holds a record that has storage", seed)
			m.Volume = nil
		}
		for steps := 1; m.run(steps); steps++ {
			require.Less(t, steps, 40, "seed %d: it still plans %q", seed, names(m.Plan()))
			for _, o := range m.Plan().Operations {
				require.True(t, !o.Deletes || phase.Of(m.Volume) == v1alpha1.ReasonDeleting, "seed %d: a deletion comes before its mark", seed)
			}
		}
		assert.Nil(t, m.Volume, "seed %d", seed)
		assert.Empty(t, m.PersistentVolumes, "seed %d", seed)
	})
}

func TestARetainedVolumeOutlivesItsClaim(t *testing.T) {
	m := newModel(byClaim)
	m.settle(t, 0)
	m.PersistentVolumes[0].Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	m.deleteClaim()
	assert.Empty(t, names(m.Plan()))

	m.Volume = nil
	assert.Equal(t, []string{"reclaim"}, names(m.Plan()), "a PV with no volume has nothing to retain")
}

func TestWhatBecomesOfARecordDependsOnItsMaker(t *testing.T) {
	create, undo, mark := []string{"create"}, []string{"undo the creation"}, []string{"mark for deletion"}
	for name, c := range map[string]struct {
		by      maker
		run     plan.Run
		phase   string
		deleted bool
		want    []string
	}{
		"a user's is created":                        {by: byUser, want: create},
		"a user's that failed stays":                 {by: byUser, run: plan.RunUndone, phase: v1alpha1.ReasonFailed},
		"a request has not confirmed its own yet":    {by: byRequest, run: plan.RunOpen},
		"a request has confirmed it":                 {by: byRequest, run: plan.RunOpen, phase: v1alpha1.ReasonCreating, want: create},
		"a write landed after its request's undo":    {by: byRequest, run: plan.RunUndone, want: undo},
		"a confirmed one is for its request to undo": {by: byRequest, run: plan.RunUndone, phase: v1alpha1.ReasonCreating, want: create},
		"a terminated request's is created":          {by: byRequest, run: plan.RunEnded, want: create},
		"a forgotten request's is created":           {by: byRequest, run: plan.RunUnknown, want: create},
		"a task creates its own":                     {by: byTask, run: plan.RunEnded},
		"a running task deletes its own":             {by: byTask, run: plan.RunOpen, deleted: true},
		"an ended task leaves that to the driver":    {by: byTask, run: plan.RunEnded, deleted: true, want: mark},
	} {
		volume := plan.VolumeWorld{Volume: &v1alpha1.Volume{ObjectMeta: metaOf(c.by, "1")}, Maker: c.run}
		snapshot := plan.SnapshotWorld{Snapshot: &v1alpha1.Snapshot{ObjectMeta: metaOf(c.by, "1")}, Maker: c.run}
		for _, record := range []phase.Record{volume.Volume, snapshot.Snapshot} {
			if c.phase != "" {
				phase.Set(record, c.phase)
			}
			if c.deleted {
				record.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
			}
		}
		assert.Equal(t, c.want, names(volume.Plan()), "a volume: %s", name)
		assert.Equal(t, c.want, names(snapshot.Plan()), "a snapshot: %s", name)
	}
}

func TestAnImportThatItsRequestNeverPlacedIsDeleted(t *testing.T) {
	m := newModel(byRequest)
	m.Volume.Spec.ImportPath, m.Maker = "tank/old", plan.RunEnded
	assert.Equal(t, []string{"undo the creation"}, names(m.Plan()))
	phase.Set(m.Volume, v1alpha1.ReasonCreating)
	assert.Equal(t, []string{"create"}, names(m.Plan()))
}

func TestAClaimWhoseVolumeFailedGetsAnother(t *testing.T) {
	m := newModel(byClaim)
	m.run(everyStep)
	phase.Set(m.Volume, v1alpha1.ReasonFailed)
	m.settle(t, 0)
	assert.Equal(t, 2, m.made)
	assert.True(t, plan.Created(m.Volume))
}

func TestAVolumeWhosePVWasNeverRecordedIsStillRetained(t *testing.T) {
	m := newModel(byClaim)
	m.settle(t, 0)
	m.Volume.Status.PersistentVolume, m.PersistentVolumes[0].Spec.PersistentVolumeReclaimPolicy = "", corev1.PersistentVolumeReclaimRetain
	m.deleteClaim()
	assert.Equal(t, []string{"create"}, names(m.Plan()))
}

func TestAClassThatOnlyTheClaimShowsIsPublishedAgain(t *testing.T) {
	m := newModel(byClaim)
	m.settle(t, 0)
	m.Claim.Spec.VolumeAttributesClassName, m.Claim.Status.CurrentVolumeAttributesClassName = new("zstd"), new("zstd")
	assert.Equal(t, []string{"change the attributes"}, names(m.Plan()))
}
