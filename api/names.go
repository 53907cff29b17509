// Package api is Stowage's public contract: what the Go client takes and returns,
// the names of the workflows, and the labels and annotations on Kubernetes objects.
// All of it is stored in histories or on objects, so it only ever grows.
package api

// Version is the release of this build. The linker sets it.
var Version = "dev"

// Pool is a group of workers with its own task queue and identity.
type Pool string

// The worker pools.
const (
	// PoolControl runs workflows, and plans tasks.
	PoolControl Pool = "control"
	// PoolCluster acts on Kubernetes, and watches it.
	PoolCluster Pool = "cluster"
)

// Pools lists the pools that every installation has.
func Pools() []Pool { return []Pool{PoolControl, PoolCluster} }

// Queue returns the pool's Temporal task queue.
func (p Pool) Queue() string { return "stowage-" + string(p) }

// The workflow types. All run on the queue of PoolControl.
const (
	// WorkflowTask takes a Submission. Its ID is the TaskID. It ends with a
	// Status: as its result when COMPLETE, as the details of its cancellation
	// when CANCELED, and otherwise as the details of an application error
	// whose type is the state.
	WorkflowTask = "Task"
	// WorkflowSweep takes a SweepRequest and returns a SweepReport.
	WorkflowSweep = "Sweep"
	// WorkflowRelease removes what an ended task left. The sweep starts it.
	WorkflowRelease = "Release"
	// WorkflowImage does nothing. Its argument is what an image holds, which every worker can read there.
	WorkflowImage = "Image"
	// WorkflowFollowOutput answers each UpdateReadOutput for one task, until SignalDone or until none comes any more.
	WorkflowFollowOutput = "FollowOutput"
	// WorkflowShowConfig returns the configuration report of a running worker.
	WorkflowShowConfig = "ShowConfig"
)

const (
	// QueryStatus returns the Status of a WorkflowTask.
	QueryStatus = "status"
	// SignalWake hints that a task's Kubernetes objects have changed.
	SignalWake = "wake"
	// UpdateReadOutput takes an OutputRequest and returns an OutputPage.
	UpdateReadOutput = "read"
	// SignalDone says that the task has no more output to read.
	SignalDone = "done"
	// SweepSchedule is the ID of the Schedule that starts WorkflowSweep.
	SweepSchedule = "stowage-sweep"
)

// The search attributes of a WorkflowTask.
const (
	// AttributeState is a Keyword that holds the tes.State.
	AttributeState = "StowageState"
	// AttributeName is a Keyword that holds the task's name.
	AttributeName = "StowageName"
	// AttributeOwner is a Keyword that holds who submitted the task.
	AttributeOwner = "StowageOwner"
	// AttributeTags is a KeywordList that holds each tag as "key" and "key=value".
	AttributeTags = "StowageTags"
)

// The labels, annotations and finalizer on Kubernetes objects.
const (
	// LabelTaskID is on all that a task owns.
	LabelTaskID = "stowage.dev/task-id"
	// LabelInstallation tells installations that share a cluster apart. It
	// holds the ID of the Temporal namespace that runs the task.
	LabelInstallation = "stowage.dev/installation"
	// LabelWorkerUID holds the worker Job's UID, on all but that Job and its Pod.
	LabelWorkerUID = "stowage.dev/worker-uid"
	// AnnotationPlan holds the StoragePlan on the worker Job.
	AnnotationPlan = "stowage.dev/storage-plan"
	// EnvPlan holds a second copy of the StoragePlan, in the worker container.
	EnvPlan = "STOWAGE_STORAGE_PLAN"
	// AnnotationWorkerContainer names the worker container, on the Pod template.
	AnnotationWorkerContainer = "stowage.dev/worker-container"
	// AnnotationWorkspace holds the WorkspaceState, on the worker Job.
	AnnotationWorkspace = "stowage.dev/workspace"
	// AnnotationClaim holds the "namespace/name" of the claim that a PV was made for.
	AnnotationClaim = "stowage.dev/claim"
	// AnnotationName holds the name that a task's claim or PV was made under, which tells it from a copy.
	AnnotationName = "stowage.dev/name"
	// Finalizer keeps the worker Job, and so the plan, until the task's PVs and directory are gone.
	Finalizer = "stowage.dev/storage-cleanup"
)
