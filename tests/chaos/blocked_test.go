package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkpb "go.temporal.io/api/sdk/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// blockage is something that stops a task's undo.
type blockage struct {
	profile string
	// block strikes while the task runs, and lift takes the cause away.
	block func(ctx context.Context, k *task) (lift func())
	state tes.State
	cause string
	// names starts the refused object in the wait's message, and remains something
	// that the undo must still remove. The task's ID follows each.
	names, remains string
}

func testBlockedUndo(t *testing.T, w *world) {
	t.Run("the PV rights are revoked", func(t *testing.T) {
		blockage{
			profile: "pair", state: tes.Complete, cause: "forbidden", names: `persistentvolumes "disk-`, remains: "PersistentVolume/disk-",
			block: func(context.Context, *task) func() {
				w.revokeVolumeRights(t)
				return func() { w.SetClusterRules(t, allRights) }
			},
		}.test(t, w)
	})
	t.Run("a quota refuses the Job that wipes", func(t *testing.T) {
		blockage{
			profile: "existing", state: tes.Canceled, cause: "exceeded quota", names: `jobs.batch "`, remains: "Directory/",
			block: func(ctx context.Context, k *task) func() {
				lift := w.Quota(t, "no-jobs", "count/jobs.batch: 0")
				require.NoError(t, w.Client.Cancel(ctx, k.id))
				_, err := w.await(ctx, k, func(status api.Status) bool { return strings.Contains(status.Waiting, "quota") })
				require.NoError(t, err)
				return lift
			},
		}.test(t, w)
	})
}

func (b blockage) test(t *testing.T, w *world) {
	t.Helper()
	ctx, k := t.Context(), &task{name: "blocked-" + b.profile, profile: b.profile}
	resume, err := w.pause(ctx, k)
	require.NoError(t, err)
	failures := w.counted(t, "stowage_undo_failures_total")
	lift := sync.OnceFunc(b.block(ctx, k))
	defer lift()
	resume()

	status, err := w.await(ctx, k, func(status api.Status) bool { return strings.Contains(status.Waiting, b.cause) })
	require.NoError(t, err)
	if b.state == tes.Complete {
		assert.Equal(t, b.state, status.State, "the result does not wait for the undo")
	}
	assert.Contains(t, status.Waiting, b.names+string(k.id))
	// This is the query by which the web UI fills a workflow's Current Details.
	answer, err := w.Temporal.QueryWorkflow(ctx, string(k.id), "", "__temporal_workflow_metadata")
	require.NoError(t, err)
	var page sdkpb.WorkflowMetadata
	require.NoError(t, answer.Get(&page))
	assert.Contains(t, page.GetCurrentDetails(), b.cause)
	assert.Greater(t, w.counted(t, "stowage_undo_failures_total"), failures)
	assert.ErrorContains(t, w.clean(ctx, everything), "remains: "+b.remains+string(k.id))

	lift()
	status, err = w.finish(ctx, k)
	require.NoError(t, err)
	assert.Equal(t, b.state, status.State)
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

// counted returns the control pool's count of a metric, over the series whose names and labels begin with prefix.
func (w *world) counted(t *testing.T, prefix string) (sum int) {
	t.Helper()
	response, err := http.Get("http://" + w.metrics + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	for _, series := range regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(prefix)+`\S* (\d+)$`).FindAllStringSubmatch(string(body), -1) {
		count, _ := strconv.Atoi(series[1]) // The pattern has checked it.
		sum += count
	}
	return sum
}
