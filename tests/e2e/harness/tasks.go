package harness

import (
	"context"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// Shell returns an executor that runs a script in busybox.
func (s *Stowage) Shell(script string) tes.Executor {
	return tes.Executor{Image: s.Lab.Image, Command: []string{"sh", "-ec", script}}
}

// Script returns a task of one Shell executor for each script.
func (s *Stowage) Script(scripts ...string) tes.Task {
	var task tes.Task
	for _, script := range scripts {
		task.Executors = append(task.Executors, s.Shell(script))
	}
	return task
}

// Submit starts a task, and cancels it after the test if it still runs.
func (s *Stowage) Submit(t testing.TB, task tes.Task) api.TaskID {
	t.Helper()
	id, err := s.Client.Submit(Context(t), task)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Client.Cancel(context.WithoutCancel(t.Context()), id) })
	return id
}

// Await returns a task's status once it satisfies reached. A task that is
// released without that fails the test at once.
func (s *Stowage) Await(t testing.TB, id api.TaskID, reached func(api.Status) bool) api.Status {
	t.Helper()
	var last api.Status
	for status, err := range s.Client.Watch(Context(t), id) {
		require.NoError(t, err, "task %s is %s:\n%s", id, last.State, Log(last))
		if last = status; reached(status) {
			return status
		}
	}
	require.FailNow(t, "the task ended first", "task %s is %s:\n%s", id, last.State, Log(last))
	return last
}

// Running holds while an executor's container runs.
func Running(status api.Status) bool { return status.Live != nil }

// Released holds once all that a task owned is gone, or is kept.
func Released(status api.Status) bool { return status.Released }

// Says holds once the system log contains text.
func Says(text string) func(api.Status) bool {
	return func(status api.Status) bool { return strings.Contains(Log(status), text) }
}

// Finish waits until a task is released, and checks that it ended in the given
// state and left nothing.
func (s *Stowage) Finish(t testing.TB, id api.TaskID, want tes.State) starter.Record {
	t.Helper()
	s.Await(t, id, Released)
	record, err := s.Client.Get(Context(t), id)
	require.NoError(t, err)
	require.Equal(t, want, record.Status.State, "task %s:\n%s\n%+v", id, Log(record.Status), Streams(record.Status))
	assert.Empty(t, s.Objects(t, id))
	return record
}

// Run is Submit and then Finish.
func (s *Stowage) Run(t testing.TB, task tes.Task, want tes.State) starter.Record {
	t.Helper()
	return s.Finish(t, s.Submit(t, task), want)
}

// Cancel cancels a task and waits until it is gone.
func (s *Stowage) Cancel(t testing.TB, id api.TaskID) starter.Record {
	t.Helper()
	require.NoError(t, s.Client.Cancel(Context(t), id))
	return s.Finish(t, id, tes.Canceled)
}

// Log returns a task's system log as text.
func Log(status api.Status) string {
	var text strings.Builder
	for _, entry := range status.Log {
		text.WriteString(entry.Message + "\n")
	}
	return text.String()
}

// Streams returns how each executor of a task ended.
func Streams(status api.Status) []Outcome {
	var outcomes []Outcome
	for _, executor := range status.Executors {
		outcomes = append(outcomes, Outcome{Stdout: string(executor.Stdout.Data), Stderr: string(executor.Stderr.Data), ExitCode: int(executor.ExitCode)})
	}
	return outcomes
}

// Objects lists, as "Kind/name", the Jobs, Pods, claims and PVs that carry a
// task's label or have its ID in their name.
func (s *Stowage) Objects(t testing.TB, id api.TaskID) []string {
	t.Helper()
	ctx, all := Context(t), metav1.ListOptions{}
	var found []string
	collect := func(kind string) func(runtime.Object, error) {
		return func(list runtime.Object, err error) {
			require.NoError(t, err)
			require.NoError(t, meta.EachListItem(list, func(item runtime.Object) error {
				object, err := meta.Accessor(item)
				if err == nil && (object.GetLabels()[api.LabelTaskID] == string(id) || strings.Contains(object.GetName(), string(id))) {
					found = append(found, kind+"/"+object.GetName())
				}
				return err
			}))
		}
	}
	collect("Job")(s.Kube.BatchV1().Jobs(s.Namespace).List(ctx, all))
	collect("Pod")(s.Kube.CoreV1().Pods(s.Namespace).List(ctx, all))
	collect("PersistentVolumeClaim")(s.Kube.CoreV1().PersistentVolumeClaims(s.Namespace).List(ctx, all))
	collect("PersistentVolume")(s.Kube.CoreV1().PersistentVolumes().List(ctx, all))
	return found
}

// Pods returns a task's Pods.
func (s *Stowage) Pods(t testing.TB, id api.TaskID) []corev1.Pod {
	t.Helper()
	pods, err := s.Kube.CoreV1().Pods(s.Namespace).List(Context(t), metav1.ListOptions{LabelSelector: api.LabelTaskID + "=" + string(id)})
	require.NoError(t, err)
	return pods.Items
}

// InProfile returns the task, asking for a storage profile.
func InProfile(task tes.Task, profile string) tes.Task {
	return WithParameter(task, string(tes.StorageProfile), profile)
}

// WithParameter returns the task with one more backend parameter.
func WithParameter(task tes.Task, name, value string) tes.Task {
	parameters := map[string]string{}
	maps.Copy(parameters, task.Resources.BackendParameters)
	parameters[name] = value
	task.Resources.BackendParameters = parameters
	return task
}
