package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkpb "go.temporal.io/api/sdk/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func testChecker(t *testing.T, w *world) {
	s := newStage(t, w)
	finds := func(r *trial, want ...string) {
		r.t.Helper()
		findings, err := w.check(r.t.Context(), r.scope())
		require.NoError(r.t, err)
		for _, pattern := range want {
			assert.Regexp(r.t, "(?m)^"+pattern, strings.Join(findings, "\n"))
		}
	}
	t.Run("a task's undo is disabled", func(t *testing.T) {
		r, ctx := s.newTrial(t, dropUndo, nil), t.Context()
		k := &task{name: r.name(), profile: "pair"}
		_, _, err := w.pause(ctx, k)
		require.NoError(t, err)
		require.NoError(t, w.Client.Cancel(ctx, k.id))
		status, err := w.finish(ctx, k)
		require.NoError(t, err)
		require.True(t, status.Released, "Stowage believes that all is gone")
		finds(r, "remains: Job/", "remains: Pod/", "remains: PersistentVolumeClaim/", "remains: PersistentVolume/", "remains: Directory/",
			"outlived its workflow: PersistentVolume/")

		k.update(func() { k.findings = nil })
		r.update(func() { r.fault = none })
		r.sweepUntilClean()
	})
	t.Run("a result and a bystander are spoiled", func(t *testing.T) {
		r := s.newTrial(t, none, nil)
		k := &task{name: r.name(), profile: "pair"}
		require.NoError(t, w.run(t.Context(), k))
		require.NoError(t, w.settle(t.Context(), r.scope()))

		k.update(func() { k.runs = append(k.runs, 0, 1) })
		verdict := w.settle(t.Context(), r.scope())
		require.ErrorIs(t, verdict, errLasting)
		assert.NotContains(t, verdict.Error(), "wrong output")

		workspaces := filepath.Join(w.dir, "workspaces")
		defer harness.WriteFiles(t, workspaces, map[string]string{"operators/data": "theirs", string(w.finished) + "-notes/data": "theirs"})
		harness.WriteFiles(t, w.dir, map[string]string{"workspaces/operators/data": "ours", "outputs/" + k.name: k.input()})
		require.NoError(t, os.RemoveAll(filepath.Join(workspaces, string(w.finished)+"-notes")))
		k.update(func() { k.runs = []int{0, 1, 1} })
		finds(r, "changed: Directory/operators", "lost: Directory/", "wrong output: ", "ran again: ")
	})
	if w.host == nil {
		return
	}
	t.Run("a volume's removal is disabled", func(t *testing.T) {
		r := s.newTrial(t, dropUndo, nil)
		r.onHost = true
		_, remove := r.create(v1alpha1.VolumeSpec{Encrypted: true, Claim: &v1alpha1.VolumeClaim{Name: r.name()}})
		remove()
		finds(r, "remains: Volume/", "remains: Dataset/", "remains: Export/", "remains: Secret/", "remains: PersistentVolume/")

		r.update(func() { r.fault = none })
		remove()
		require.NoError(t, w.settle(t.Context(), r.scope()))
	})
}

func testBlockedUndo(t *testing.T, w *world) {
	ctx, k := t.Context(), &task{name: "blocked", profile: "pair"}
	_, resume, err := w.pause(ctx, k)
	require.NoError(t, err)
	failures := w.undoFailures(t)
	w.revokeVolumeRights(t)
	defer w.SetClusterRules(t, allRights)
	resume()

	const cause = "forbidden"
	status, err := w.await(ctx, k, func(status api.Status) bool { return strings.Contains(status.Waiting, cause) })
	require.NoError(t, err)
	assert.Equal(t, tes.Complete, status.State, "the result does not wait for the undo")
	assert.Contains(t, status.Waiting, "disk-"+string(k.id))
	// This is the query by which the web UI fills a workflow's Current Details.
	answer, err := w.Temporal.QueryWorkflow(ctx, string(k.id), "", "__temporal_workflow_metadata")
	require.NoError(t, err)
	var page sdkpb.WorkflowMetadata
	require.NoError(t, answer.Get(&page))
	assert.Contains(t, page.GetCurrentDetails(), cause)
	assert.Greater(t, w.undoFailures(t), failures)
	assert.ErrorContains(t, w.clean(ctx, everything), "remains: PersistentVolume/disk-"+string(k.id))

	w.SetClusterRules(t, allRights)
	require.NoError(t, w.conclude(ctx, k))
	assert.NoError(t, w.settle(ctx, everything))
}

// revokeVolumeRights returns once the API server refuses the pools every PV.
func (w *world) revokeVolumeRights(t *testing.T) {
	t.Helper()
	w.SetClusterRules(t, otherRights)
	require.NoError(t, persevere(t.Context(), func(ctx context.Context) error {
		review, err := w.Kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + w.Namespace + ":stowage",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "delete", Resource: "persistentvolumes"},
		}}, metav1.CreateOptions{})
		if err == nil && review.Status.Allowed {
			return fmt.Errorf("the right stands: %s", review.Status.Reason)
		}
		return err
	}))
}

var undoFailures = regexp.MustCompile(`(?m)^stowage_undo_failures_total\S* (\d+)$`)

func (w *world) undoFailures(t *testing.T) (sum int) {
	t.Helper()
	response, err := http.Get("http://" + w.metrics + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	for _, series := range undoFailures.FindAllStringSubmatch(string(body), -1) {
		count, _ := strconv.Atoi(series[1]) // The pattern has checked it.
		sum += count
	}
	return sum
}
