package chaos

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// testEndings ends the workflows in the ways that are rare elsewhere. No
// interceptor runs, so the histories that it leaves can be recorded for tests/replay.
func testEndings(t *testing.T, w *world) {
	t.Run("a set whose status is refused", func(t *testing.T) { w.refuseSet(t) })
	if w.host == nil {
		return
	}
	ref := w.ref(harness.Name("ending"))
	for workflow, argument := range map[string]any{
		api.WorkflowExpandVolume:      api.Growth{Volume: ref, Bytes: 16 << 20},
		api.WorkflowModifyVolume:      api.Modification{Volume: ref},
		api.WorkflowDeleteVolume:      api.Deletion{Ref: ref},
		api.WorkflowCreateSnapshot:    api.SnapshotRequest{Ref: ref, Spec: v1alpha1.SnapshotSpec{Volume: "persistent"}},
		api.WorkflowDeleteSnapshot:    api.Deletion{Ref: ref},
		api.WorkflowCreateBackup:      api.BackupRequest{Ref: ref, Spec: v1alpha1.BackupSpec{Volume: "persistent", To: w.backupsURL()}},
		api.WorkflowDeleteBackup:      ref,
		api.WorkflowRunVolumeSchedule: ref,
		api.WorkflowBackup:            ref,
		api.WorkflowVolumeMove:        ref,
		api.WorkflowMoveVolume:        api.MoveRequest{Ref: ref, Spec: v1alpha1.VolumeMoveSpec{Volume: "persistent", Owner: alpha}},
		api.WorkflowDrain:             ref,
		api.WorkflowDrainOwner:        api.DrainRequest{Owner: ref.Name, Stop: true},
		api.WorkflowVolume:            ref,
		api.WorkflowSnapshot:          ref,
	} {
		undoes := slices.Contains([]string{api.WorkflowCreateSnapshot, api.WorkflowExpandVolume, api.WorkflowCreateBackup, api.WorkflowMoveVolume}, workflow)
		t.Run(workflow+" is canceled in an outage", func(t *testing.T) {
			asked, relent := w.answerWith(http.StatusInternalServerError, ref.Name)
			defer relent()
			run, err := w.start(t.Context(), harness.Name("chaos"), workflow, argument)
			require.NoError(t, err)
			await(t, asked)
			require.NoError(t, w.Temporal.CancelWorkflow(t.Context(), run.GetID(), ""))
			if undoes {
				relent() // An undo outlasts any outage.
			}
			ending := w.ending(t, run.GetID())
			assert.True(t, temporal.IsCanceledError(ending), "it ended with %v", ending)
		})
		if undoes {
			continue // Its undo would be refused too. The matrix makes it fail.
		}
		t.Run(workflow+" is refused", func(t *testing.T) {
			const forbidden = `stowage_refusals_total{reason="Forbidden"}`
			before := w.counted(t, forbidden)
			_, relent := w.answerWith(http.StatusForbidden, ref.Name)
			defer relent()
			run, err := w.start(t.Context(), harness.Name("chaos"), workflow, argument)
			require.NoError(t, err)
			ending := w.ending(t, run.GetID())
			assert.ErrorContains(t, ending, injected)
			assert.Equal(t, api.ReasonForbidden, api.ReasonOf(ending))
			assert.Greater(t, w.counted(t, forbidden), before)
		})
	}
	assert.NoError(t, w.settle(t.Context(), everything))
}

func (w *world) refuseSet(t *testing.T) {
	t.Helper()
	ref := api.SetRef{Namespace: w.Namespace, Name: harness.Name("ending")}
	asked, relent := w.answerWith(http.StatusForbidden, ref.Name+"/status")
	defer relent()
	require.NoError(t, w.applySet(t.Context(), ref))
	await(t, asked)
	require.NoError(t, persevere(t.Context(), func(ctx context.Context) error {
		return refused(w.Temporal.GetWorkflow(ctx, ref.WorkflowID(), "").Get(ctx, nil), injected)
	}))
	relent()
	_, err := w.Client.DeleteSet(t.Context(), ref)
	require.NoError(t, err)
	assert.NoError(t, w.settle(t.Context(), everything))
}

// answerWith gives an error to the pools' requests whose paths end in suffix, and closes asked at the first.
func (w *world) answerWith(code int, suffix string) (asked <-chan struct{}, relent func()) {
	first := make(chan struct{})
	tell := sync.OnceFunc(func() { close(first) })
	w.detour.Store(new(detour(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			next.ServeHTTP(rw, r)
			return
		}
		tell()
		refuse(rw, code)
	})))
	return first, func() { w.detour.Store(nil) }
}

func await(t *testing.T, asked <-chan struct{}) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	defer cancel()
	select {
	case <-asked:
	case <-ctx.Done():
		require.FailNow(t, "the pools never sent the request")
	}
}

// ending returns the error with which a workflow closes.
func (w *world) ending(t *testing.T, id string) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	defer cancel()
	ending, err := outcome(ctx, w.Temporal.GetWorkflow(ctx, id, ""))
	require.NoError(t, err)
	return ending
}
