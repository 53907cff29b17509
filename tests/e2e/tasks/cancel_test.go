package tasks_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestCancelDuringAnyRequestOfProvisioningLeavesNothing(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + nowhere + boundPair, ClusterRules: volumeRights, Intercept: tap.intercept})
	for step, request := range map[string][2]string{
		"checking permissions": {"POST", "selfsubjectaccessreviews"},
		"creating the worker":  {"POST", "jobs"},
		"creating the PV":      {"POST", "persistentvolumes"},
		"creating the claim":   {"POST", "persistentvolumeclaims"},
		"starting the worker":  {"PATCH", "jobs"},
	} {
		t.Run(step, func(t *testing.T) {
			slow := tap.hold(t, request[0], request[1])
			id := in.Submit(t, in.Script("true"))
			await(t, slow.arrived)
			require.NoError(t, in.Client.Cancel(harness.Context(t), id))
			slow.release()
			in.Finish(t, id, tes.Canceled)
		})
	}
}

// stall serves Pods, and answers no request. It returns its URL, and a channel that the first request closes.
func stall(t *testing.T, s *harness.Stowage) (string, <-chan struct{}) {
	t.Helper()
	listener, err := s.Lab.Listen(t.Context())
	require.NoError(t, err)
	arrived := make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrive()
		<-t.Context().Done()
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, arrived
}

func TestCancelWhileAnyStepRunsLeavesNothing(t *testing.T) {
	t.Parallel()
	inBothLayouts(t, func(t *testing.T, profile string) {
		shared := harness.Shared(t)
		source, downloading := stall(t, shared)
		bucket, uploading := stall(t, shared)
		in := harness.Install(t, harness.Options{
			Document: base + boundPair + jobsProfile + "GenericS3: [{Endpoint: " + bucket + ", Region: lab, Anonymous: true}]", ClusterRules: volumeRights,
		})
		staging, upload := in.Script("true"), in.Script("echo done >/out/a")
		staging.Inputs = []tes.Input{{Path: "/in/slow", URL: source + "/slow"}}
		upload.Outputs = []tes.Output{{Path: "/out/a", URL: "s3://slow/a"}}
		var ids []api.TaskID
		for _, task := range []tes.Task{in.Script("sleep 100000"), staging, upload} {
			ids = append(ids, in.Submit(t, harness.InProfile(task, profile)))
		}
		in.Await(t, ids[0], harness.Running)
		await(t, downloading)
		await(t, uploading)
		for _, id := range ids {
			in.Cancel(t, id)
			assertWiped(t, in.Stowage, id)
		}
	})
}

func TestAPVThatIsCreatedAfterItsWorkerJobWasDeletedIsTakenBack(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + boundPair, ClusterRules: volumeRights, Intercept: tap.intercept, Settings: noGrace})
	late := tap.hold(t, "POST", "persistentvolumes")
	id := in.Submit(t, in.Script("true"))
	await(t, late.arrived)
	terminate(t, in.Stowage, id)
	sweep(t, in)
	awaitGone(t, in.Stowage, id)

	late.release()
	await(t, late.done)
	awaitGone(t, in.Stowage, id)
	assert.NotEmpty(t, tap.seen("DELETE", "disk-"+string(id)))
}

func TestAPVThatArrivesAfterACrashAndACancelIsSwept(t *testing.T) {
	t.Parallel()
	var tap wiretap
	in := harness.Install(t, harness.Options{Document: base + nowhere + boundPair, ClusterRules: volumeRights, Intercept: tap.intercept, Settings: noGrace})
	late := tap.hold(t, "POST", "persistentvolumes")
	id := in.Submit(t, in.Script("true"))
	await(t, late.arrived)
	in.Kill(t)
	in.Start(t)
	in.Cancel(t, id)

	late.release()
	await(t, late.done)
	require.Equal(t, []string{"PersistentVolume/disk-" + string(id)}, in.Objects(t, id))
	sweep(t, in)
	awaitGone(t, in.Stowage, id)
}

func TestDeletingTheWorkerJobEndsTheTaskAndFreesItsStorage(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base + nowhere + boundPair, ClusterRules: volumeRights})
	id := parked(t, in, "")
	require.NoError(t, in.Kube.BatchV1().Jobs(in.Namespace).Delete(harness.Context(t), string(id), metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
	assert.Contains(t, in.Finish(t, id, tes.SystemError).Status.Reason, "was deleted")
}

func TestWorkersKilledMidTaskResumeWithoutRunningAnExecutorTwice(t *testing.T) {
	t.Parallel()
	in := harness.Install(t, harness.Options{Document: base + boundPair + jobsProfile, ClusterRules: volumeRights})
	task := in.Script("echo first >>/signals/runs; "+untilTold+"; touch /signals/over", "echo second >>/signals/runs; cat /signals/runs")
	task.Volumes = []string{"/signals"}
	ids := []api.TaskID{in.Submit(t, task), in.Submit(t, harness.InProfile(task, "jobs"))}
	for _, id := range ids {
		in.Await(t, id, harness.Running)
	}
	in.Kill(t)
	tell(t, in.Stowage, ids[0])
	tell(t, in.Stowage, ids[1])
	eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(workspaceFiles(in.Stowage, ids[1]), "signals", "over"))
		return err == nil
	})
	in.Start(t)
	for _, id := range ids {
		assert.Equal(t, []harness.Outcome{{}, {Stdout: "first\nsecond\n"}}, harness.Streams(in.Finish(t, id, tes.Complete).Status))
		assertWiped(t, in.Stowage, id)
	}
}
