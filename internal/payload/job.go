package payload

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// Owner is the identity that a task's objects carry, and that must match
// before one is accepted or deleted.
type Owner struct {
	TaskID       api.TaskID `json:"taskId"`
	Installation string     `json:"installation"`
	Namespace    string     `json:"namespace"`
	// WorkerUID is empty until the worker Job is known to exist.
	WorkerUID types.UID `json:"workerUid,omitempty"`
}

// JobRequest asks for one attempt at a Job.
type JobRequest struct {
	Owner Owner `json:"owner"`
	Job   Job   `json:"job"`
	// Attempt counts from zero. Each attempt is a Job of its own.
	Attempt int `json:"attempt,omitempty"`
	// Patient has Temporal retry a Wait, which adds nothing to the history. With Cause set, it retries only a wait for that.
	Patient bool      `json:"patient,omitempty"`
	Cause   api.Cause `json:"cause,omitempty"`
	// Submitted is when the task was. What a tag has named since then is current for it.
	Submitted time.Time `json:"submitted,omitzero"`
	// Remounts replace the guessed mounts in a plan of version 1, the later over the earlier.
	Remounts []Remount `json:"remounts,omitempty"`
	Progress Progress  `json:"progress,omitzero"`
}

// WorkerRequest asks for the worker Job of a task, if its storage can be used and removed.
type WorkerRequest struct {
	JobRequest
	Storage StoragePlan `json:"storage"`
}

// Progress is what has happened to a task since it was planned, as far as its Jobs must know.
type Progress struct {
	Attempt api.Attempt `json:"attempt,omitzero"`
	// Failed is set when the executors did not all succeed.
	Failed bool `json:"failed,omitempty"`
	// Claims holds, by the name of a planned claim, the one that has taken its place.
	Claims map[string]string `json:"claims,omitempty"`
	// Images holds, by the reference that the task gives, the pinned one of each image that has started.
	Images map[string]string `json:"images,omitempty"`
	Inputs mounts.Inputs     `json:"inputs,omitzero"`
	// Architecture is that of the node which staged last.
	Architecture string `json:"architecture,omitempty"`
	// NoCache is set once a Pod could not mount the cache.
	NoCache bool `json:"noCache,omitempty"`
	// Memory is what the executors get, once they have run out of the planned amount.
	Memory *resource.Quantity `json:"memory,omitempty"`
	// Flavor is where its queue has admitted the task. It is nil for a task in no queue.
	Flavor *Placement `json:"flavor,omitempty"`
}

// Placement chooses the nodes of a Pod.
type Placement struct {
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
}

// AdmissionRequest asks whether a task's queue has admitted it, and where.
type AdmissionRequest struct {
	Owner Owner `json:"owner"`
	// Planned is the placement with which its worker Job was made.
	Planned Placement `json:"planned,omitzero"`
	// Starting is set when a Pod is to follow. A preemption then waits until that has stopped.
	Starting bool `json:"starting,omitempty"`
}

// Claim returns the claim that now serves for a planned one.
func (p Progress) Claim(planned string) string { return cmp.Or(p.Claims[planned], planned) }

// Remount lists the mount points that suit the image of a probe.
type Remount struct {
	// Probe is the probe's container.
	Probe  string   `json:"probe"`
	Points []string `json:"points,omitempty"`
	// Unmounted is set if the points leave an output in the container's own filesystem.
	Unmounted bool `json:"unmounted,omitempty"`
}

// JobRef identifies a Job that was created.
type JobRef struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	// Queue is set for a worker Job that only holds its task's place in that queue.
	Queue string `json:"queue,omitempty"`
	// Preempted is set alone if no Job was made, since the task lost its place while it waited for an inspection.
	Preempted bool `json:"preempted,omitempty"`
}

// ProvisionRequest asks for a task's storage, and then for its worker to start.
type ProvisionRequest struct {
	Owner             Owner                          `json:"owner"`
	PersistentVolumes []corev1.PersistentVolume      `json:"persistentVolumes,omitempty"`
	Claims            []corev1.PersistentVolumeClaim `json:"claims,omitempty"`
	// Submitted is when the task was. A rule of the namespace from before then applies to its claims.
	Submitted time.Time `json:"submitted,omitzero"`
	// Queued is set where Kueue resumes the worker Job.
	Queued bool `json:"queued,omitempty"`
	// Worker, if set, asks for a first look at the worker Job once that has news.
	Worker *RunningJob `json:"worker,omitempty"`
}

// RunningJob is a Job with the steps that it has yet to finish.
type RunningJob struct {
	Owner     Owner  `json:"owner"`
	Job       JobRef `json:"job"`
	Steps     []Step `json:"steps"`
	TailBytes int    `json:"tailBytes,omitempty"`
	// Checked holds the executors whose mounts are known to suit the image that started.
	Checked []int `json:"checked,omitempty"`
	// Inputs is what was known of them when the Job was made.
	Inputs mounts.Inputs `json:"inputs,omitzero"`
}

// Observation is where a RunningJob stands. Results holds its leading steps
// that have ended. The other fields describe the step after those, and at most
// one of Running, Lost, Restart, NoCache, Moved, Remounts and Failure is set. Wait comes
// alone, or with Running when a transfer waits for its host.
type Observation struct {
	Pod     string       `json:"pod,omitempty"`
	Results []StepResult `json:"results,omitempty"`
	Running bool         `json:"running,omitempty"`
	Wait    *api.Wait    `json:"wait,omitempty"`
	// Lost says how the Pod ended before the step did. The step may run again.
	Lost string `json:"lost,omitempty"`
	// Preempted is set with Lost when the task's queue took its place away.
	Preempted bool `json:"preempted,omitempty"`
	// Unchecked is set with Lost when the Pod succeeded, but only the task's files can tell whether that counts.
	Unchecked bool `json:"unchecked,omitempty"`
	// NodeFailed is set with Lost when the Pod's node restarted or stopped answering.
	NodeFailed bool      `json:"nodeFailed,omitempty"`
	Remounts   []Remount `json:"remounts,omitempty"`
	// Restart is set when the staged inputs, or the node's architecture, need other mounts. No command has run.
	Restart bool `json:"restart,omitempty"`
	// NoCache says why the Pod cannot start with the cache.
	NoCache string `json:"noCache,omitempty"`
	// Moved names an image whose tag has moved to one that needs other mounts. Nothing that the Pod did counts.
	Moved string `json:"moved,omitempty"`
	// Inspecting comes with Wait when a tag has moved to an image which is not yet known.
	Inspecting bool `json:"inspecting,omitempty"`
	// Images holds, by executor, the image of each container that has started.
	Images map[int]StartedImage `json:"images,omitempty"`
	// Failure says why the step can never run.
	Failure string `json:"failure,omitempty"`
	// PodLost is set with a Failure that ended the Pod, in which steps may have ended unseen.
	PodLost bool `json:"podLost,omitempty"`
	// Sidecars is set while containers that run no step keep the Pod alive.
	Sidecars bool `json:"sidecars,omitempty"`
}

// Void reports whether the Pod's mounts were wrong, so that its Job must be made again.
func (o Observation) Void() bool {
	return o.Restart || o.NoCache != "" || o.Moved != "" || len(o.Remounts) > 0
}

// StartedImage is the image that a container has started with.
type StartedImage struct {
	Digest string `json:"digest"`
	// Pinned is a reference that names this image for good, if there is one.
	Pinned string `json:"pinned"`
	// Before is the digest that its tag had named, if that has moved.
	Before string `json:"before,omitempty"`
}

// Inspection is what a node found in an image. It is the argument of WorkflowImage.
type Inspection struct {
	// Reference is how the image was asked for, and ID how the node named it.
	Reference string `json:"reference"`
	ID        string `json:"id"`
	// Time is no later than when the node resolved the Reference.
	Time  time.Time    `json:"time"`
	Image mounts.Image `json:"image"`
}

// StepResult is how a step ended.
type StepResult struct {
	api.ExecutorResult
	// Inputs, Architecture and Cache are what staging found.
	Architecture string               `json:"architecture,omitempty"`
	Inputs       mounts.Inputs        `json:"inputs,omitzero"`
	Cache        *protocol.CacheUsage `json:"cache,omitempty"`
	// Entries are the files that an operation on the cache dealt with.
	Entries []protocol.CacheEntry `json:"entries,omitempty"`
	// Skipped is set for an executor that did not run, because an earlier one failed.
	Skipped bool `json:"skipped,omitempty"`
	// Resumable is set by a recovery that found the task's files fit to go on with.
	Resumable bool `json:"resumable,omitempty"`
	// Executors is how they ended, if a recovery found none left to run.
	Executors []StepResult `json:"executors,omitempty"`
	// Unconfirmed holds the executors that a recovery found to have begun with mounts that may not suit their image.
	Unconfirmed []int `json:"unconfirmed,omitempty"`
	// Deferred is set when the upload did not begin, and needs a Job of its own.
	Deferred bool `json:"deferred,omitempty"`
	// Uncopied says which outputs could not be copied out of an executor's container.
	Uncopied string `json:"uncopied,omitempty"`
	// HeldBack is set when an upload may have left an output unstored, so as not to replace a good file.
	HeldBack bool `json:"heldBack,omitempty"`
	// Untidy is set when an upload may have left unfinished files at the outputs' URLs, or when another try at a step of the release may succeed.
	Untidy bool `json:"untidy,omitempty"`
	// LogsSaved is set when the worker has copied all of the task's logs to the archive.
	LogsSaved bool `json:"logsSaved,omitempty"`
	// Usage is the step's own.
	Usage protocol.Usage `json:"usage,omitzero"`
	// TimedOut is the timeout that ended an executor, if one did.
	TimedOut time.Duration `json:"timedOut,omitempty"`
	// Error says why the step could not do its work.
	Error       string              `json:"error,omitempty"`
	OutOfMemory bool                `json:"outOfMemory,omitempty"`
	Notes       []string            `json:"notes,omitempty"`
	Outputs     []tes.OutputFileLog `json:"outputs,omitempty"`
}

// Maker returns the VolumeRequest.Maker of the records that are made for a task.
func (o Owner) Maker() string { return "task/" + o.Installation + "/" + string(o.TaskID) }
