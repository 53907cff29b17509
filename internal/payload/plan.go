// Package payload holds what only workflows and activities exchange. It is stored
// in histories and on worker Jobs, so a JSON key is never renamed or removed.
package payload

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// PlanRequest asks for the Plan of a task.
type PlanRequest struct {
	ID        api.TaskID          `json:"id"`
	Task      tes.Task            `json:"task"`
	Resume    *api.Checkpoint     `json:"resume,omitempty"`
	Upload    *api.PendingUpload  `json:"upload,omitempty"`
	Archived  *api.ArchivedInputs `json:"archived,omitempty"`
	Operation *api.Operation      `json:"operation,omitempty"`
}

// Samples holds the plan of a trivial task under each policy of the storage document.
type Samples struct {
	Plans []Plan `json:"plans,omitempty"`
	// Findings says which policies gave no plan.
	Findings []api.Finding `json:"findings,omitempty"`
}

// PlanVersion is the version of the StoragePlan that this release writes.
const PlanVersion = 1

// Plan is all that will be made for a task. It is frozen when the task starts,
// so neither the task nor its cleanup depends on later configuration.
type Plan struct {
	Cleanup
	PersistentVolumes []corev1.PersistentVolume      `json:"persistentVolumes,omitempty"`
	Claims            []corev1.PersistentVolumeClaim `json:"claims,omitempty"`
	Datasets          []Dataset                      `json:"datasets,omitempty"`
	// Checkpoints asks for the Datasets to be snapshotted before each Job after the first.
	Checkpoints bool `json:"checkpoints,omitempty"`
	// Recovers asks, when a Pod is lost, for a step that decides whether the
	// task's files can still be trusted. Without it the lost step runs again on them.
	Recovers bool `json:"recovers,omitempty"`
	// SavesStatus asks for the status to be kept in the history. Without it, only a worker can tell it.
	SavesStatus bool `json:"savesStatus,omitempty"`
	// ChecksWithWorker has the activity that creates the worker Job check the permissions too.
	ChecksWithWorker bool `json:"checksWithWorker,omitempty"`
	// KeepsUnfinished asks for the tails of an executor that is running when its task ends.
	KeepsUnfinished bool `json:"keepsUnfinished,omitempty"`
	// Logs is nil where only the tails are kept.
	Logs *api.ArchivedLogs `json:"logs,omitempty"`
	// MoreMemory holds the amounts with which the task starts again, in turn, when it runs out of memory.
	MoreMemory []resource.Quantity `json:"moreMemory,omitempty"`
	// Jobs run one after another. The first is the worker Job, which owns the rest.
	Jobs   []Job  `json:"jobs"`
	Limits Limits `json:"patience"`
	// TailBytes bounds what is kept of each stream of each executor.
	TailBytes int `json:"tailBytes"`
}

// Cleanup is the part of a Plan that can be recovered from the worker Job.
type Cleanup struct {
	Storage StoragePlan `json:"storage"`
	// Wipe removes the task's directory, where Storage.RemoveDir asks for that.
	Wipe *Job `json:"wipe,omitempty"`
}

// StoragePlan says what storage a task uses and owns. It stands on the worker
// Job twice, as AnnotationPlan and EnvPlan, and holds no credential.
type StoragePlan struct {
	Version      int        `json:"version"`
	TaskID       api.TaskID `json:"taskId"`
	Installation string     `json:"installation"`
	Namespace    string     `json:"namespace"`
	WorkDir      string     `json:"workDir"`
	// Workspace names the volume that holds the task's directory.
	Workspace string `json:"workspace"`
	// NoWorkspace is set instead for an api.Operation.
	NoWorkspace bool `json:"noWorkspace,omitempty"`
	// Dir is the name of that directory. It is the TaskID, except in a rerun.
	Dir       string    `json:"dir"`
	Retention Retention `json:"retention,omitzero"`
	// RemoveDir is set when that directory may outlive the task's claims.
	RemoveDir    bool                 `json:"removeDir,omitempty"`
	Volumes      []Volume             `json:"volumes"`
	WorkerMounts []corev1.VolumeMount `json:"workerMounts,omitempty"`
	Routes       []Route              `json:"routes,omitempty"`
}

// Volume is a claim under the name by which Pods mount it.
type Volume struct {
	Name     string `json:"name"`
	Claim    string `json:"claim"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Owned is set when the claim is made for the task, and deleted with it.
	Owned bool `json:"owned,omitempty"`
	// StorageClass makes an owned claim's volume. It is nil for the default class, and "" for none.
	StorageClass *string `json:"storageClass,omitempty"`
	// PersistentVolume names the PV that is made for the claim, if one is.
	PersistentVolume string `json:"persistentVolume,omitempty"`
	// Dataset names the Volume record that is made for the PV, if one is.
	Dataset string `json:"dataset,omitempty"`
}

// Route is a part of a bucket that the worker reaches through a mount.
type Route struct {
	Bucket    string `json:"bucket,omitempty"`
	Prefix    string `json:"prefix,omitempty"`
	MountPath string `json:"mountPath"`
	Write     bool   `json:"write,omitempty"`
}

// WorkspaceVolume returns the volume that Workspace names.
func (p StoragePlan) WorkspaceVolume() (Volume, bool) {
	for _, volume := range p.Volumes {
		if volume.Name == p.Workspace {
			return volume, true
		}
	}
	return Volume{}, false
}

// Holdings lists what the task owns.
func (p StoragePlan) Holdings() Holdings {
	var held Holdings
	for _, volume := range p.Volumes {
		if volume.Owned {
			held.Claims = append(held.Claims, volume.Claim)
		}
		if volume.PersistentVolume != "" {
			held.PersistentVolumes = append(held.PersistentVolumes, volume.PersistentVolume)
		}
		if volume.Dataset != "" {
			held.Datasets = append(held.Datasets, volume.Dataset)
		}
	}
	return held
}

// Holdings names the storage objects of a task.
type Holdings struct {
	Claims            []string `json:"claims,omitempty"`
	PersistentVolumes []string `json:"persistentVolumes,omitempty"`
	// Datasets and Snapshots name records of package v1alpha1.
	Datasets  []string `json:"datasets,omitempty"`
	Snapshots []string `json:"snapshots,omitempty"`
}

// Names lists every name.
func (h Holdings) Names() []string {
	return slices.Concat(h.Claims, h.PersistentVolumes, h.Datasets, h.Snapshots)
}

// Union returns what is in either Holdings, once.
func (h Holdings) Union(other Holdings) Holdings {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Holdings{
		Claims:            union(h.Claims, other.Claims),
		PersistentVolumes: union(h.PersistentVolumes, other.PersistentVolumes),
		Datasets:          union(h.Datasets, other.Datasets),
		Snapshots:         union(h.Snapshots, other.Snapshots),
	}
}

// Job is a Kubernetes Job with the steps that its one Pod runs, in order. A
// layout is a way to group a task's steps into Jobs.
type Job struct {
	Steps  []Step      `json:"steps"`
	Object batchv1.Job `json:"object"`
	// Inspect is set when its executors get their mounts as it is made, from what their images hold.
	Inspect bool `json:"inspect,omitempty"`
	// Salvager joins the Pod of an executor whose mounts turn out to leave an
	// output in its container. It saves that output if the container is killed.
	Salvager *corev1.Container `json:"salvager,omitempty"`
	// LaterRequests is what the executors in the Jobs after this one request.
	LaterRequests corev1.ResourceList `json:"laterRequests,omitempty"`
	// Cache is a claim that its Pod mounts, and that is to be made if it is missing.
	Cache *corev1.PersistentVolumeClaim `json:"cache,omitempty"`
	// Entry is set for the worker Job.
	Entry QueueEntry `json:"entry,omitzero"`
}

// QueueEntry is what a task asks of Kueue, where the cluster has it.
type QueueEntry struct {
	Queue    string `json:"queue,omitempty"`
	Priority string `json:"priority,omitempty"`
	// Extra is how much more the task's largest Pod requests than the worker Job's.
	Extra corev1.ResourceList `json:"extra,omitempty"`
}

// StepKind is what a Step does.
type StepKind string

// The kinds of Step.
const (
	StepStage    StepKind = "stage"
	StepExecutor StepKind = "executor"
	StepUpload   StepKind = "upload"
	StepRecover  StepKind = "recover"
	StepTidy     StepKind = "tidy"
	StepLogs     StepKind = "logs"
	StepWipe     StepKind = "wipe"
)

// Releases reports whether the step belongs to a task's release, and so must
// run even when someone has deleted the worker Job.
func (k StepKind) Releases() bool { return k == StepLogs || k == StepTidy || k == StepWipe }

// Step is one piece of a task's work.
type Step struct {
	Kind StepKind `json:"kind"`
	// Executor is the index of a StepExecutor's executor.
	Executor  int    `json:"executor,omitempty"`
	Container string `json:"container"`
}

// Limits bounds a task's waits and retries.
type Limits struct {
	// Deadlines holds how long each cause may last. An absent one has no limit.
	Deadlines map[api.Cause]time.Duration `json:"deadlines,omitempty"`
	// Retries is the number of lost Pods that a task may replace.
	Retries int `json:"retries"`
	// Cancel is for how long a canceled task whose Pods are gone stays CANCELING
	// while its storage cannot be released. Zero is no limit.
	Cancel time.Duration `json:"cancel,omitempty"`
}

// Dataset is a ZFS volume that is made for a task, with the PV and the claim
// through which its Pods reach it. Those lack what only placement can tell.
type Dataset struct {
	Request          api.VolumeRequest            `json:"request"`
	PersistentVolume corev1.PersistentVolume      `json:"persistentVolume"`
	Claim            corev1.PersistentVolumeClaim `json:"claim"`
}
