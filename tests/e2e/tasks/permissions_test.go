package tasks_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// awaitRights waits until the authorizer allows exactly these verbs on a task's PV.
func awaitRights(t *testing.T, in *harness.Installation, id api.TaskID, verbs ...string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		for _, verb := range []string{"create", "get", "delete"} {
			review, err := in.Kube.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{
					User:               "system:serviceaccount:" + in.Namespace + ":stowage",
					ResourceAttributes: &authorizationv1.ResourceAttributes{Resource: "persistentvolumes", Verb: verb, Name: "disk-" + string(id)},
				},
			}, metav1.CreateOptions{})
			require.NoError(c, err)
			assert.Equal(c, slices.Contains(verbs, verb), review.Status.Allowed, verb)
		}
	})
}

func allow(t *testing.T, in *harness.Installation, verbs ...string) {
	t.Helper()
	in.SetClusterRules(t, harness.VolumeRules(verbs...))
	awaitRights(t, in, "any", verbs...)
}

func TestATaskThatLacksAnyPVRightCreatesNothing(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + boundPair, Intercept: tap.intercept})
	for denied, allowed := range map[string][]string{"create": {"get", "delete"}, "get": {"create", "delete"}, "delete": {"create", "get"}} {
		allow(t, in, allowed...)
		reason := in.Run(t, in.Script("true"), tes.SystemError).Status.Reason
		assert.Contains(t, reason, "may not "+denied+" persistentvolumes")
		assert.NotContains(t, reason, allowed[0]+" persistentvolumes")
	}
	assert.Empty(t, tap.creations())
}

func TestPVRightsLimitedByNameServeOnlyTheTaskThatTheyName(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base + boundPair})
	in.Kill(t)
	named := in.Submit(t, in.Script("true"))
	rules := slices.Concat(harness.VolumeRules("create"), harness.VolumeRules("get", "delete"))
	rules[1].ResourceNames = []string{"disk-" + string(named)}
	in.SetClusterRules(t, rules)
	awaitRights(t, in, named, "create", "get", "delete")
	in.Start(t)

	other := in.Run(t, in.Script("true"), tes.SystemError)
	assert.Contains(t, other.Status.Reason, "delete persistentvolumes disk-"+string(other.ID))
	in.Finish(t, named, tes.Complete)

	report, err := in.Client.Sweep(harness.Context(t), false)
	require.NoError(t, err)
	assert.Contains(t, asJSON(t, report.Warnings), "list each PersistentVolume:", "only the sweep needs to list PVs")
}

func TestAnUnavailablePermissionCheckCreatesNothing(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + boundPair, ClusterRules: volumeRights, Intercept: tap.intercept})
	for status, says := range map[int]string{http.StatusForbidden: "check the permissions", http.StatusServiceUnavailable: "the permission check is unavailable"} {
		tap.divert(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if is(r, "POST", "selfsubjectaccessreviews") {
				w.WriteHeader(status)
				return
			}
			next.ServeHTTP(w, r)
		})
		assert.Contains(t, in.Run(t, in.Script("true"), tes.SystemError).Status.Reason, says)
	}
	assert.Empty(t, tap.creations())
}

func TestPermissionsAreCheckedForTheProfileThatATaskSelects(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + nowhere + classClaim + profiles(map[string]string{"pair": boundPair}), Intercept: tap.intercept})
	assert.Contains(t, in.Run(t, harness.InProfile(in.Script("true"), "pair"), tes.SystemError).Status.Reason, "permission denied")
	assert.Contains(t, in.Run(t, harness.InProfile(in.Script("true"), "piar"), tes.SystemError).Status.Reason, "storage_profile")
	assert.Empty(t, tap.creations())
	in.Cancel(t, parked(t, in, ""))
}

func TestAReleaseWaitsForRevokedPVRightsAndEndsWhenTheyReturn(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base + nowhere + boundPair, ClusterRules: volumeRights})
	id := parked(t, in, "")
	allow(t, in, "create", "get")
	require.NoError(t, in.Client.Cancel(harness.Context(t), id))

	status := in.Await(t, id, waitsFor("forbidden"))
	assert.Equal(t, tes.Canceling, status.State)
	assert.Contains(t, status.Waiting, "delete PersistentVolume disk-"+string(id))
	worker := workerJob(t, in.Stowage, id)
	assert.Contains(t, worker.Finalizers, api.Finalizer)
	assert.NotEmpty(t, worker.Annotations[api.AnnotationPlan])

	allow(t, in, "create", "get", "delete")
	in.Finish(t, id, tes.Canceled)
}
