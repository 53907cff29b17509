package jobs

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

var retainedOwner = payload.Owner{TaskID: "kept", Installation: "site", Namespace: "batch", WorkerUID: "uid"}

func retainedTask(t *testing.T, until time.Time) (*Cluster, *fake.Clientset) {
	t.Helper()
	labels := map[string]string{api.LabelTaskID: "kept", api.LabelInstallation: "site"}
	worker := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "kept", Namespace: "batch", UID: "uid", Labels: labels,
			Annotations: map[string]string{api.AnnotationRetainUntil: until.Format(time.RFC3339)}},
		Spec: batchv1.JobSpec{Suspend: new(true)},
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: *worker.ObjectMeta.DeepCopy()}
	claim.Name = "kept-workspace"
	stamp(retainedOwner, &claim.ObjectMeta)
	client := fake.NewClientset(worker, claim)
	return New(client, NewWatcher(t.Context(), client, "site", func(api.TaskID, time.Duration) {})), client
}

func TestAReleaseGoesByTheRetentionOnTheLiveJob(t *testing.T) {
	for left, kept := range map[time.Duration]int{time.Hour: 1, -time.Hour: 0} {
		cluster, client := retainedTask(t, time.Now().Add(left))
		_, err := cluster.Release(t.Context(), payload.ReleaseRequest{Owner: retainedOwner, Found: payload.Holdings{Claims: []string{"kept-workspace"}}})
		require.NoError(t, err)
		claims, err := client.CoreV1().PersistentVolumeClaims("batch").List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		assert.Len(t, claims.Items, kept)
	}
}

func TestASweepThatCannotListJobsFindsNoOrphans(t *testing.T) {
	cluster, client := retainedTask(t, time.Now().Add(time.Hour))
	client.PrependReactor("list", "jobs", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("too busy") })
	found, warnings := cluster.ObjectsByTask(t.Context(), Survey{Installation: "site", Namespaces: []string{"batch"}})
	assert.Empty(t, found)
	assert.Equal(t, []string{"list each Job: too busy"}, warnings)
}

func TestAStepThatExitedWithZeroIsNotLostWithItsLog(t *testing.T) {
	seen := endingOf(payload.StepExecutor, 0, "Completed", protocol.Log{}).evicted().judge()
	assert.Empty(t, seen.Lost)
	assert.Len(t, seen.Results, 1)
}
