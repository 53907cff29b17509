package jobs

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
)

var taskOwner = payload.Owner{TaskID: "task-a", Installation: "site", Namespace: "batch", WorkerUID: "uid-1"}

func marked(task, installation, workerUID string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "task-a-0", Labels: map[string]string{
		api.LabelTaskID: task, api.LabelInstallation: installation, api.LabelWorkerUID: workerUID,
	}}
}

func TestAnObjectMatchesWhenOnlyTheServerHasChangedIt(t *testing.T) {
	sent := &batchv1.Job{ObjectMeta: marked("task-a", "site", "uid-1"), Spec: batchv1.JobSpec{Suspend: new(true)}}
	sent.Kind, sent.Annotations = "Job", map[string]string{api.AnnotationWorkspace: string(payload.WorkspaceNew)}
	sent.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main", Image: "tool", Command: []string{"run"}}}
	tieToWorker(taskOwner, &sent.ObjectMeta)
	const container = "spec.template.spec.containers[0]."
	main := func(job *batchv1.Job) *corev1.Container { return &job.Spec.Template.Spec.Containers[0] }
	for name, row := range map[string]struct {
		change  func(*batchv1.Job)
		differs fault.Path
	}{
		"defaults": {change: func(j *batchv1.Job) {
			j.Kind, j.UID, main(j).ImagePullPolicy, j.Labels["extra"] = "", "u", "Always", "x"
		}},
		"progress": {change: func(j *batchv1.Job) {
			j.Spec.Suspend, j.Status.Active, j.Annotations[api.AnnotationWorkspace] = new(false), 1, "used"
		}},
		"a sidecar":       {change: func(j *batchv1.Job) { j.Spec.Template.Spec.Containers = []corev1.Container{*main(j), {Name: "proxy"}} }},
		"no labels":       {func(j *batchv1.Job) { j.Labels = nil }, "metadata.labels." + api.LabelInstallation},
		"another worker":  {func(j *batchv1.Job) { j.Labels[api.LabelWorkerUID] = "uid-2" }, "metadata.labels." + api.LabelWorkerUID},
		"another owner":   {func(j *batchv1.Job) { j.OwnerReferences[0].UID = "uid-2" }, "metadata.ownerReferences[0].uid"},
		"another image":   {func(j *batchv1.Job) { main(j).Image = "other" }, container + "image"},
		"no command":      {func(j *batchv1.Job) { main(j).Command = nil }, container + "command"},
		"another command": {func(j *batchv1.Job) { main(j).Command = []string{"walk"} }, container + "command[0]"},
	} {
		t.Run(name, func(t *testing.T) {
			stored := sent.DeepCopy()
			row.change(stored)
			field, differs := difference(sent, stored)
			assert.Equal(t, row.differs, field)
			assert.Equal(t, row.differs != "", differs)
		})
	}
}

func TestOwnershipNeedsTheTaskTheInstallationAndTheWorker(t *testing.T) {
	assert.True(t, owns(taskOwner, new(marked("task-a", "site", "uid-1"))))
	for _, meta := range []metav1.ObjectMeta{
		{}, marked("task-b", "site", "uid-1"), marked("task-a", "rival", "uid-1"), marked("task-a", "site", "uid-2"), marked("task-a", "site", ""),
	} {
		assert.False(t, owns(taskOwner, &meta), meta.Labels)
	}
}

func TestASweepCountsNoCopyNoPVThatWasGivenAwayAndNoneOfAnotherNamespace(t *testing.T) {
	meta := func(name, madeAs string) metav1.ObjectMeta {
		meta := marked("task-a", "site", "uid-1")
		meta.Name, meta.Annotations = name, map[string]string{api.AnnotationName: madeAs}
		return meta
	}
	volume := func(name, madeAs, namespace, claim string) *corev1.PersistentVolume {
		v := &corev1.PersistentVolume{ObjectMeta: meta(name, madeAs)}
		v.Annotations[api.AnnotationClaim] = namespace + "/task-a-workspace"
		v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: claim}
		return v
	}
	objects := TaskObjects{OrphanedTask: payload.OrphanedTask{Owner: taskOwner}}
	for _, object := range []metav1.Object{
		volume("disk-task-a", "disk-task-a", "batch", "task-a-workspace"),
		volume("disk-task-a-backup", "disk-task-a", "batch", "task-a-workspace"),
		volume("spare-task-a", "spare-task-a", "batch", "rescued"),
		volume("retained-task-a", "retained-task-a", "batch-before", "task-a-workspace"),
		&corev1.PersistentVolumeClaim{ObjectMeta: meta("task-a-workspace", "task-a-workspace")},
		&corev1.PersistentVolumeClaim{ObjectMeta: meta("task-a-workspace-backup", "task-a-workspace")},
	} {
		objects.add("Storage", object)
	}
	assert.Equal(t, payload.Holdings{Claims: []string{"task-a-workspace"}, PersistentVolumes: []string{"disk-task-a"}}, objects.Holdings)
}

func TestARefusalIsPermanentWaitingOrTransient(t *testing.T) {
	jobs := schema.GroupResource{Resource: "jobs"}
	forbidden := func(why string) error {
		return k8s.Failed("create", apierrors.NewForbidden(jobs, "job", errors.New(why)))
	}
	assert.NoError(t, k8s.Failed("create", nil))
	assert.True(t, isWait(forbidden("exceeded quota: team")))
	assert.True(t, isPermanent(forbidden("failed quota: team: must specify limits.cpu")))
	assert.True(t, isPermanent(k8s.Failed("create", apierrors.NewBadRequest("no"))))
	for _, err := range []error{apierrors.NewServiceUnavailable("later"), apierrors.NewTooManyRequests("later", 1), errors.New("connection reset")} {
		classified := k8s.Failed("create", err)
		assert.ErrorIs(t, classified, err)
		assert.False(t, isWait(classified) || isPermanent(classified))
	}
}
