package admission_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrladmission "sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/admission"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

var (
	tenant    = authenticationv1.UserInfo{Username: "tenant"}
	superuser = authenticationv1.UserInfo{Username: "root", Groups: []string{"system:masters"}}
)

func nobody(string) bool { return false }

func guard() admission.Ownership {
	return admission.Ownership{
		Guards: func(namespace string) bool { return namespace == "jobs" }, TrustControllers: true,
		SystemUsers: nobody, ExternalUsers: nobody, ExternalGroups: nobody,
	}
}

// judge returns the message of a request that guard does not admit.
func judge(t *testing.T, request *admissionv1.AdmissionRequest) error {
	if response := guard().Judge(t.Context(), ctrladmission.Request{AdmissionRequest: *request}); !response.Allowed {
		return errors.New(response.Result.Message)
	}
	return nil
}

// change is a request. An empty before makes it a creation.
func change(t *testing.T, user authenticationv1.UserInfo, kind, before, after string) *admissionv1.AdmissionRequest {
	t.Helper()
	raw := func(text string) runtime.RawExtension {
		encoded, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		return runtime.RawExtension{Raw: encoded}
	}
	request := &admissionv1.AdmissionRequest{UserInfo: user, Kind: metav1.GroupVersionKind{Kind: kind}, Operation: admissionv1.Create, Object: raw(after)}
	if before != "" {
		request.Operation, request.OldObject = admissionv1.Update, raw(before)
	}
	if kind != "PersistentVolume" {
		request.Namespace = "jobs"
	}
	return request
}

func TestAMarkIsFoundWhereverItStands(t *testing.T) {
	const marked = "metadata: {labels: {stowage.dev/worker-uid: ''}}"
	for place, object := range map[string]string{
		"metadata.labels":                         marked,
		"spec.jobTemplate.spec.template.metadata": "spec: {jobTemplate: {spec: {template: {" + marked + "}}}}",
		"spec.volumeClaimTemplates[1].metadata":   "spec: {volumeClaimTemplates: [{}, {" + marked + "}]}",
		"spec.initContainers[0].env":              "spec: {initContainers: [{env: [{name: STOWAGE_STORAGE_PLAN, valueFrom: {}}]}]}",
	} {
		assert.ErrorContains(t, judge(t, change(t, tenant, "Any", "", object)), place)
		assert.ErrorContains(t, judge(t, change(t, tenant, "Any", object, "{}")), place)
		assert.NoError(t, judge(t, change(t, tenant, "Any", object, object)))
	}
}

func TestAVolumeCannotBeMovedOutOfAGuardedNamespace(t *testing.T) {
	const ours, theirs = "metadata: {annotations: {stowage.dev/claim: jobs/a}}", "metadata: {annotations: {stowage.dev/claim: other/a}}"
	assert.Error(t, judge(t, change(t, tenant, "PersistentVolume", ours, theirs)))
	assert.NoError(t, judge(t, change(t, tenant, "PersistentVolume", "", theirs)))
}

func TestAControllerManagerWithNoAccountsMayOnlyCreateAJobsPods(t *testing.T) {
	const pod = "metadata: {labels: {stowage.dev/task-id: a}, ownerReferences: [{kind: Job, controller: true}]}"
	manager := authenticationv1.UserInfo{Username: "system:kube-controller-manager"}
	assert.NoError(t, judge(t, change(t, manager, "Pod", "", pod)))
	assert.Error(t, judge(t, change(t, manager, "PersistentVolumeClaim", "", pod)))
	assert.Error(t, judge(t, change(t, tenant, "Pod", "", pod)))
}

func TestRestoringAPlanWithNoSecondCopyTakesASuperuser(t *testing.T) {
	planned, err := plan.Build(plan.Request{
		ID: "a", Task: tes.Task{Executors: []tes.Executor{{Image: "i", Command: []string{"true"}}}},
		Document: storageconfig.Default(), Namespace: "jobs", Installation: "here", WorkerImage: "stowage",
	})
	require.NoError(t, err)
	restore := func(user authenticationv1.UserInfo, whole *batchv1.Job) error {
		damaged := whole.DeepCopy()
		delete(damaged.Annotations, api.AnnotationPlan)
		before, _ := json.Marshal(damaged)
		after, _ := json.Marshal(whole)
		return judge(t, change(t, user, "Job", string(before), string(after)))
	}
	worker := &planned.Jobs[0].Object
	assert.NoError(t, restore(tenant, worker))

	worker.Spec.Template.Spec.Containers, worker.Spec.Template.Spec.InitContainers = []corev1.Container{{Name: "bare"}}, nil
	assert.Error(t, restore(tenant, worker))
	assert.NoError(t, restore(superuser, worker))
}

func TestAnAnswerNamesItsRequestAndSaysWhyItIsRefused(t *testing.T) {
	for object, code := range map[string]int32{"{}": http.StatusOK, "metadata: {labels: {stowage.dev/task-id: a}}": http.StatusForbidden} {
		review := admissionv1.AdmissionReview{Request: change(t, tenant, "Pod", "", object)}
		review.Request.UID = "one"
		body, err := json.Marshal(review)
		require.NoError(t, err)
		reply := httptest.NewRecorder()
		admission.Handler(guard().Judge, slog.New(slog.DiscardHandler)).ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))

		require.Equal(t, http.StatusOK, reply.Code)
		require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &review))
		assert.Equal(t, review.Request.UID, review.Response.UID)
		assert.Equal(t, code == http.StatusOK, review.Response.Allowed)
		assert.Equal(t, code, review.Response.Result.Code)
	}
}

func TestWhatCannotBeJudgedIsLeftToTheFailurePolicy(t *testing.T) {
	failing := admission.Handler(func(context.Context, ctrladmission.Request) ctrladmission.Response {
		return ctrladmission.Errored(http.StatusInternalServerError, errors.New("outage"))
	}, slog.New(slog.DiscardHandler))
	for body, want := range map[string]int{"": http.StatusBadRequest, "{}": http.StatusBadRequest, `{"request": {}}`: http.StatusInternalServerError} {
		response := httptest.NewRecorder()
		failing.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		assert.Equal(t, want, response.Code, body)
	}
}
