package tasks_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// foreign holds objects of someone else's that have a task's names, and even its ID as a label.
var foreign = map[string]string{
	"Job/${ID}": `{apiVersion: batch/v1, kind: Job, metadata: {name: "${ID}", labels: {stowage.dev/task-id: "${ID}"}},
  spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: theirs, image: theirs}]}}}}`,
	"PersistentVolumeClaim/${ID}-workspace": `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "${ID}-workspace", labels: {stowage.dev/task-id: "${ID}"}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`,
	"PersistentVolume/disk-${ID}": `{apiVersion: v1, kind: PersistentVolume, metadata: {name: "disk-${ID}", labels: {stowage.dev/task-id: "${ID}"}},
  spec: {storageClassName: theirs, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /theirs}}}`,
}

func TestAForeignObjectOfTheSameNameIsNeitherAdoptedNorDeleted(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + boundPair, ClusterRules: volumeRights, Intercept: tap.intercept})
	for name, manifest := range foreign {
		kind, _, _ := strings.Cut(name, "/")
		t.Run(kind, func(t *testing.T) {
			check := tap.hold(t, "POST", "selfsubjectaccessreviews")
			id := in.Submit(t, in.Script("true"))
			fill := strings.NewReplacer("${ID}", string(id)).Replace
			in.Apply(t, fill(manifest))
			check.release()

			status := in.Await(t, id, func(status api.Status) bool { return status.Released })
			assert.Equal(t, tes.SystemError, status.State)
			assert.Contains(t, status.Reason, "one exists already and is not this task's")
			_, err := in.Client.Sweep(harness.Context(t), false)
			require.NoError(t, err)
			assert.Equal(t, []string{fill(name)}, in.Objects(t, id))
			_, object, _ := strings.Cut(fill(name), "/")
			assert.Empty(t, slices.DeleteFunc(slices.Concat(tap.seen("PATCH", object), tap.seen("DELETE", object)), func(request string) bool {
				return !matches(request, "", strings.ToLower(kind)+"s")
			}))
		})
	}
}

func TestACreationWhoseReplyWasLostIsAcceptedOnRetry(t *testing.T) {
	t.Parallel()
	tap := wiretap{detour: loseFirstReplies()}
	in := harness.Install(t, harness.Options{Document: base + boundPair + jobsProfile, ClusterRules: volumeRights, Intercept: tap.intercept})
	inBothLayouts(t, func(t *testing.T, profile string) {
		task := in.Script("echo once >>/tally/runs; cat /tally/runs")
		task.Volumes = []string{"/tally"}
		record := in.Run(t, harness.InProfile(task, profile), tes.Complete)
		assert.Equal(t, []harness.Outcome{{Stdout: "once\n"}}, harness.Streams(record.Status))
	})
	assert.GreaterOrEqual(t, len(tap.seen("POST", "persistentvolumes")), 4, "each PV was asked for twice")
}

// withoutPlanVariable does to each new Job what no one can do to a stored one,
// whose Pod template is immutable.
func withoutPlanVariable(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if is(r, "POST", "jobs") {
		var body []byte
		r, body = buffered(r)
		if job, ok := decode(body).(*batchv1.Job); ok {
			main := &job.Spec.Template.Spec.Containers[0]
			main.Env = slices.DeleteFunc(main.Env, func(env corev1.EnvVar) bool { return env.Name == api.EnvPlan })
			body = []byte(runtime.EncodeOrDie(scheme.Codecs.LegacyCodec(batchv1.SchemeGroupVersion), job))
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			r.Header.Set("Content-Type", runtime.ContentTypeJSON)
		}
	}
	next.ServeHTTP(w, r)
}

func TestASweepRecoversThePlanFromEitherCopy(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{
		// Unable to list PVs, the sweep can learn of them only from a plan.
		Document: base + nowhere + boundPair, ClusterRules: harness.VolumeRules("create", "get", "delete"), Intercept: tap.intercept, Settings: noGrace,
	})
	onlyVariable := parked(t, in, "")
	setPlan(t, in.Stowage, onlyVariable, nil)
	tap.divert(withoutPlanVariable)
	onlyAnnotation := parked(t, in, "")
	require.NotContains(t, asJSON(t, workerJob(t, in.Stowage, onlyAnnotation).Spec), api.EnvPlan)

	terminate(t, in.Stowage, onlyVariable)
	terminate(t, in.Stowage, onlyAnnotation)
	sweep(t, in)
	awaitGone(t, in.Stowage, onlyVariable)
	awaitGone(t, in.Stowage, onlyAnnotation)
}

func TestAPlanInDoubtKeepsTheFinalizerUntilItIsRestored(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + nowhere + boundPair, ClusterRules: volumeRights, Intercept: tap.intercept, Settings: noGrace})
	for says, row := range map[string]struct {
		detour detour
		spoil  func(plan string) *string
	}{
		"conflict":        {spoil: func(plan string) *string { return new(strings.Replace(plan, `"disk-`, `"other-`, 1)) }},
		"is invalid":      {spoil: func(string) *string { return new("{") }},
		"no storage plan": {spoil: func(string) *string { return nil }, detour: withoutPlanVariable},
	} {
		t.Run(says, func(t *testing.T) {
			tap.divert(row.detour)
			id := parked(t, in, "")
			plan := workerJob(t, in.Stowage, id).Annotations[api.AnnotationPlan]
			setPlan(t, in.Stowage, id, row.spoil(plan))
			require.NoError(t, in.Client.Cancel(harness.Context(t), id))

			assert.Contains(t, in.Await(t, id, waitsFor(says)).Waiting, "restore the annotation "+api.AnnotationPlan)
			assert.Contains(t, workerJob(t, in.Stowage, id).Finalizers, api.Finalizer)
			assert.Subset(t, in.Objects(t, id), pairOf(id))

			setPlan(t, in.Stowage, id, &plan)
			in.Finish(t, id, tes.Canceled)
		})
	}
	t.Run("in a sweep", func(t *testing.T) {
		id := parked(t, in, "")
		plan := workerJob(t, in.Stowage, id).Annotations[api.AnnotationPlan]
		setPlan(t, in.Stowage, id, new("{"))
		terminate(t, in.Stowage, id)
		orphan := sweep(t, in)[id]
		assert.Equal(t, api.SweepKept, orphan.Outcome)
		assert.Contains(t, orphan.Reason, "is invalid")
		assert.Subset(t, in.Objects(t, id), pairOf(id))

		setPlan(t, in.Stowage, id, &plan)
		sweep(t, in)
		awaitGone(t, in.Stowage, id)
	})
}
