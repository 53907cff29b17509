package clients

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/task/archive"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// withFolder leaves it to the test to sweep.
func withFolder(folder string) harness.Options {
	return harness.Options{Document: guarded, Archive: "file://" + folder, Settings: map[string]string{
		"sweep.interval": "87600h", "sweep.grace": "0", "server.listen": "127.0.0.1:0",
	}}
}

func inRun(task tes.Task, run string) tes.Task {
	task.Tags = map[string]string{"run": run}
	return task
}

// unplannable returns a task that fails before it has a Job.
func unplannable(s *harness.Stowage) tes.Task { return harness.InProfile(s.Script("true"), "absent") }

// awaitArchived waits until the archive has just these tasks of a run.
func awaitArchived(t *testing.T, client *starter.Client, run string, want ...api.TaskID) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		records, err := client.ArchivedRun(t.Context(), run, "")
		require.NoError(c, err)
		var found []api.TaskID
		for _, record := range records {
			found = append(found, record.ID)
		}
		assert.ElementsMatch(c, want, found)
	})
}

func sweepWarnings(t *testing.T, s *harness.Stowage) string {
	t.Helper()
	report, err := s.Client.Sweep(harness.Context(t), false)
	require.NoError(t, err)
	return strings.Join(report.Warnings, "\n")
}

func TestATaskIsReadAsBeforeOnceItsHistoryIsDeleted(t *testing.T) {
	t.Parallel()
	s, run, anyone := harness.Shared(t), harness.Name("run"), user{http: http.DefaultClient}
	want := s.Run(t, inRun(s.Script("seq 20000"), run), tes.Complete)
	id := string(want.ID)
	url := s.Lab.StowageURL + "/ga4gh/tes/v1/tasks/" + id
	_, shown := anyone.call(t, http.MethodGet, url+"?view=FULL", nil)
	awaitArchived(t, s.Client, run, want.ID)

	_, err := s.Temporal.WorkflowService().DeleteWorkflowExecution(harness.Context(t), &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: s.TemporalNamespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: id},
	})
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) {
		_, err := s.Temporal.DescribeWorkflowExecution(t.Context(), id, "")
		assert.ErrorAs(c, err, new(*serviceerror.NotFound))
	})

	record, err := s.Client.Get(harness.Context(t), want.ID)
	require.NoError(t, err)
	assert.Equal(t, want, record)
	_, reply := anyone.call(t, http.MethodGet, url+"?view=FULL", nil)
	assert.JSONEq(t, shown, reply)
	status, reply := anyone.call(t, http.MethodPost, url+":cancel", nil)
	assert.Equal(t, http.StatusOK, status, reply)
	assert.Contains(t, s.CLI(t, "", "task", "get", id).Stdout, "COMPLETE")
	assert.Equal(t, 20000, strings.Count(s.CLI(t, "", "task", "logs", id).Stdout, "\n"))
}

func TestASweepDeletesOnlyWhatHasExpiredFromABucket(t *testing.T) {
	t.Parallel()
	s, ctx, store := harness.Shared(t), harness.Context(t), archive.FromEnv()
	s3 := s.S3(t)
	bucket, run := strings.TrimPrefix(store.URL, "s3://"), harness.Name("run")
	plant := func(days int) api.TaskID {
		id := api.TaskID(harness.Name("planted"))
		logs, key := path.Join("logs", s.Namespace, string(id)), archive.Key{Closed: time.Now().AddDate(0, 0, -days), ID: id, RunID: "run"}
		_, err := s3.PutObject(ctx, bucket, logs+"/stdout", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		require.NoError(t, err)
		record, err := json.Marshal(starter.Record{ID: id})
		require.NoError(t, err)
		require.NoError(t, store.PutRecord(ctx, key, archive.Ended{Run: run, Logs: logs}, record))
		return id
	}
	expired, kept := plant(91), plant(89)

	assert.Empty(t, sweepWarnings(t, s))

	awaitArchived(t, s.Client, run, kept)
	files := map[api.TaskID]int{}
	for object := range s3.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Recursive: true}) {
		require.NoError(t, object.Err)
		for _, id := range []api.TaskID{expired, kept} {
			if strings.Contains(object.Key, string(id)) && !strings.HasSuffix(object.Key, "/") {
				files[id]++
			}
		}
	}
	assert.Equal(t, map[api.TaskID]int{kept: 4}, files)
}

func TestEachEndingIsArchivedThroughAnOutageAndThenExpires(t *testing.T) {
	t.Parallel()
	const run = "nightly"
	folder, ctx := harness.Shared(t).Dir(t), harness.Context(t)
	in := harness.Install(t, withFolder(folder))
	terminated := in.Submit(t, inRun(in.Script("echo started; sleep 100000"), run))
	refused := in.Run(t, inRun(unplannable(in.Stowage), run), tes.SystemError).ID
	complete := in.Submit(t, inRun(in.Script("seq 20000"), run))
	in.Await(t, terminated, harness.Running)
	require.NoError(t, in.Temporal.TerminateWorkflow(ctx, string(terminated), "", "a test"))
	awaitArchived(t, in.Client, run, terminated, refused, complete)

	// A file where the records' folder must be is an outage.
	records := filepath.Join(folder, "records")
	require.NoError(t, os.Rename(records, records+".away"))
	harness.WriteFiles(t, folder, map[string]string{"records": ""})
	missed := in.Run(t, inRun(unplannable(in.Stowage), run), tes.SystemError).ID
	status, _ := user{http.DefaultClient, "ada", "ada-password"}.call(t, http.MethodGet, "http://"+startServer(t, in)+"/v1/tasks/unknown", nil)
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Regexp(t, "not every closed task has been archived.*"+string(missed), sweepWarnings(t, in.Stowage))
	assert.Regexp(t, `archive +failed +the cluster pool cannot use file://`, in.CLI(t, "", "doctor").Stdout)

	// The worker forgets the task, so only a sweep can store it.
	in.Kill(t)
	require.NoError(t, os.Remove(records))
	require.NoError(t, os.Rename(records+".away", records))
	in.Start(t)
	assert.Empty(t, sweepWarnings(t, in.Stowage))
	awaitArchived(t, in.Client, run, terminated, refused, complete, missed)

	require.NotEmpty(t, harness.ReadFiles(t, filepath.Join(folder, "logs", in.Namespace, string(complete))))
	_, err := in.Kube.CoreV1().ConfigMaps(in.Namespace).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: config.OverridesConfigMap}, Data: map[string]string{"archive.expiry": "1s"},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, sweepWarnings(t, in.Stowage))
		assert.Equal(c, []string{"sweeps/" + in.ID}, slices.Collect(maps.Keys(harness.ReadFiles(t, folder))))
	})
}

func TestAnArchivedRecordIsAsSecretAsItsHistory(t *testing.T) {
	t.Parallel()
	const secret, run = "open-sesame", "nightly"
	folder, keys := harness.Shared(t).Dir(t), t.TempDir()
	harness.WriteFiles(t, keys, map[string]string{"current": "first", "first": rand.Text() + rand.Text()})
	options := withFolder(folder)
	options.Settings["temporal.payloadKeysDir"] = keys
	in := harness.Install(t, options)
	task := inRun(unplannable(in.Stowage), run)
	task.Description = secret
	id, err := in.Client.Submit(harness.Context(t), task, starter.WithOwner("basic:ada"))
	require.NoError(t, err)
	awaitArchived(t, starter.New(in.Temporal, starter.WithArchive(api.Archive{URL: options.Archive, PayloadKeysDir: keys})), run, id)

	for name, content := range harness.ReadFiles(t, folder) {
		assert.NotContains(t, content, secret, name)
	}
	_, err = in.Client.ArchivedRun(t.Context(), run, "")
	require.ErrorContains(t, err, "temporal.payloadKeysDir is not set")

	// Another Temporal namespace has none of the histories.
	options.Stopped = true
	url := "http://" + startServer(t, harness.Install(t, options)) + "/v1/tasks/" + string(id) + "?view=FULL"
	for name, want := range map[string]int{"ada": http.StatusOK, "root": http.StatusOK, "ben": http.StatusNotFound} {
		status, reply := user{http.DefaultClient, name, name + "-password"}.call(t, http.MethodGet, url, nil)
		assert.Equal(t, want, status, name)
		assert.Equal(t, want == http.StatusOK, strings.Contains(reply, secret), reply)
	}
}
