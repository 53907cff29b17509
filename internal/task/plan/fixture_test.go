package plan_test

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/storageconfig"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

const taskID = "task-a"

// The three storage modes. Each ends inside Kubernetes.Storage, so that a test
// can append keys at any depth.
const (
	existingClaim = `
Worker:
  WorkDir: /work
Kubernetes:
  JobsNamespace: batch
  Storage:
    WorkspaceVolume: workspace
    volumes:
      - name: workspace
        persistentVolumeClaim: {claimName: scratch}
      - name: library
        persistentVolumeClaim: {claimName: atlases}
`
	classClaim = `
Kubernetes:
  JobsNamespace: batch
  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata:
          name: workspace
        spec:
          storageClassName: fast
          accessModes: [ReadWriteMany]
          resources: {requests: {storage: "{{.DiskGb}}Gi"}}
`
	boundPair = `
Kubernetes:
  JobsNamespace: batch
  Storage:
    WorkspaceVolume: workspace
    volumeClaimTemplates:
      - metadata:
          name: workspace
        spec:
          storageClassName: ""
          volumeName: disk-{{.TaskId}}
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: 20Gi}}
    persistentVolumeTemplates:
      - apiVersion: v1
        kind: PersistentVolume
        metadata:
          name: disk-{{.TaskId}}
        spec:
          capacity: {storage: 20Gi}
          accessModes: [ReadWriteOnce]
          persistentVolumeReclaimPolicy: Retain
          hostPath: {path: "/srv/tasks/{{.TaskId}}"}
`
)

var layouts = []storageconfig.Layout{storageconfig.LayoutJobs, storageconfig.LayoutPod}

func simpleTask() tes.Task {
	return tes.Task{Executors: []tes.Executor{{Image: "busybox", Command: []string{"true"}}}}
}

// request uses the Jobs layout unless the document names one.
func request(t testing.TB, document string, task tes.Task) plan.Request {
	t.Helper()
	parsed, err := storageconfig.Parse([]byte(document))
	require.NoError(t, err, document)
	parsed.Kubernetes.Layout = cmp.Or(parsed.Kubernetes.Layout, storageconfig.LayoutJobs)
	return plan.Request{ID: taskID, Task: task, Document: parsed, Namespace: "home", WorkerImage: "discovered", Installation: "site"}
}

func mustBuild(t testing.TB, request plan.Request) payload.Plan {
	t.Helper()
	built, err := plan.Build(request)
	require.NoError(t, err)
	return built
}

func build(t testing.TB, document string, task tes.Task) payload.Plan {
	t.Helper()
	return mustBuild(t, request(t, document, task))
}

func inEachLayout(t *testing.T, document string, task tes.Task, check func(*testing.T, payload.Plan)) {
	t.Helper()
	for _, layout := range layouts {
		t.Run(string(layout), func(t *testing.T) {
			r := request(t, document, task)
			r.Document.Kubernetes.Layout = layout
			check(t, mustBuild(t, r))
		})
	}
}

// edit replaces the one occurrence of a text.
func edit(t testing.TB, document, old, replacement string) string {
	t.Helper()
	require.Equal(t, 1, strings.Count(document, old), "occurrences of %q", old)
	return strings.Replace(document, old, replacement, 1)
}

// block returns a key of the Kubernetes section whose value is a whole template.
func block(key, template string) string {
	return "  " + key + ": |\n    " + strings.ReplaceAll(strings.TrimSpace(template), "\n", "\n    ") + "\n"
}

func assertFault(t *testing.T, err error, path fault.Path, says string) {
	t.Helper()
	faults, ok := errors.AsType[fault.List](err)
	require.True(t, ok, "want a fault at %s, got %v", path, err)
	assert.True(t, slices.ContainsFunc(faults, func(f fault.Fault) bool { return f.Path == path && strings.Contains(f.Message, says) }),
		"want %s: ...%s..., got:\n%v", path, says, err)
}

// refusal is a row of a table of documents that must be refused.
type refusal struct {
	name, document string
	path           fault.Path
	says           string
}

// assertRefused checks that both a submission and the offline check find each fault.
func assertRefused(t *testing.T, rows []refusal) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			r := request(t, row.document, simpleTask())
			built, err := plan.Build(r)
			assertFault(t, err, row.path, row.says)
			assert.Zero(t, built)
			assertFault(t, plan.Check(r.Document, "home").Err(), row.path, "")
		})
	}
}

// stepOf returns the Job and the container of the first step of a kind.
func stepOf(t testing.TB, built payload.Plan, kind payload.StepKind) (*batchv1.Job, corev1.Container) {
	t.Helper()
	for _, job := range built.Jobs {
		for _, step := range job.Steps {
			if step.Kind == kind {
				return &job.Object, containerNamed(t, &job.Object, step.Container)
			}
		}
	}
	require.FailNow(t, "the plan lacks a step", kind)
	return nil, corev1.Container{}
}

// workerOf returns the worker Job and the container that stages.
func workerOf(t testing.TB, built payload.Plan) (*batchv1.Job, corev1.Container) {
	t.Helper()
	job := &built.Jobs[0].Object
	return job, containerNamed(t, job, job.Spec.Template.Annotations[api.AnnotationWorkerContainer])
}

func containersOf(job *batchv1.Job) []corev1.Container {
	return slices.Concat(job.Spec.Template.Spec.InitContainers, job.Spec.Template.Spec.Containers)
}

func containerNamed(t testing.TB, job *batchv1.Job, name string) corev1.Container {
	t.Helper()
	containers := containersOf(job)
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })
	require.NotEqual(t, -1, i, "the Job %s lacks the container %s", job.Name, name)
	return containers[i]
}

func envOf(container corev1.Container) func(string) string {
	return func(name string) string {
		for _, env := range container.Env {
			if env.Name == name {
				return env.Value
			}
		}
		return ""
	}
}

func claimsOf(job *batchv1.Job) []string {
	var claims []string
	for _, volume := range job.Spec.Template.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}
