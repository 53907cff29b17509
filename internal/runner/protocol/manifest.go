// Package protocol is the contract between Stowage and stowage-step, the program
// that runs in task Pods. Orders go in through arguments and the environment;
// output and a report come back through the container's log. So a Pod needs no
// Kubernetes token and no route to Temporal.
package protocol

import (
	"fmt"
	"time"

	"github.com/stowage-dev/stowage/api/tes"
)

// Version is the version of this contract. Tasks that were planned under
// version 1 still run; their executors take no turn from DirResults.
const Version = 2

// Program is the name of the step program, on the PATH of the worker image.
const Program = "stowage-step"

// Verb is the step program's first argument.
type Verb string

// The verbs. Those of the worker take the path of the task's directory as
// their argument. Those of an executor take none.
const (
	// VerbStage fills the task's directory, from the Manifest in EnvManifest.
	VerbStage Verb = "stage"
	// VerbInstall copies the Program to DirShared, and VerbInspect lists the image that it runs in.
	VerbInstall Verb = "install"
	VerbInspect Verb = "inspect"
	// VerbPrepare readies the sources of the Assignment's mounts.
	VerbPrepare Verb = "prepare"
	// VerbProbe checks them against the image first. Only stored plans of version 1 have it.
	VerbProbe Verb = "probe"
	// VerbExec runs the executor of the Assignment.
	VerbExec Verb = "exec"
	// VerbUpload uploads the outputs.
	VerbUpload Verb = "upload"
	// VerbSalvage runs beside an executor that has a Pod to itself, and saves its
	// outputs if its container is killed.
	VerbSalvage Verb = "salvage"
	// VerbRecover decides, after a Pod was lost, whether the task can go on with its files.
	VerbRecover Verb = "recover"
	// VerbTidy removes what an unfinished upload left at the outputs' URLs.
	VerbTidy Verb = "tidy"
	// VerbWipe removes the task's directory.
	VerbWipe Verb = "wipe"
	// VerbConduct stages and uploads in a Pod that runs every step, and gives
	// the executors their turns in between. EnvLineup holds its Lineup.
	VerbConduct Verb = "conduct"
	// VerbReady takes no argument, and returns once VerbConduct has made what
	// the Pod's other containers need in order to start.
	VerbReady Verb = "ready"
	// VerbDial takes addresses, and tells the doctor to which of them a task could connect.
	VerbDial Verb = "dial"
)

// An attempt's directory holds three others. An executor sees each below
// ExecutorRoot.
const (
	// DirControl holds the Program and the Manifest. Executors cannot write it.
	DirControl = "control"
	// DirFiles mirrors the container paths of the task: /in/a is files/in/a.
	DirFiles = "files"
	// DirResults holds the Report of each executor that has finished, and the
	// turn of each that has yet to start.
	DirResults = "results"

	// DirShared is no part of the task's directory. It is a scratch volume
	// below ExecutorRoot, through which the containers of one Pod talk. In a
	// Pod that runs every step it also holds the Program.
	DirShared = "shared"

	// ExecutorRoot is reserved in every executor.
	ExecutorRoot = "/.stowage"
)

// The variables that carry orders, as Encode writes them.
const (
	EnvManifest   = "STOWAGE_MANIFEST"
	EnvAssignment = "STOWAGE_ASSIGNMENT"
	EnvLineup     = "STOWAGE_LINEUP"
)

// Manifest is all that the steps of a task need. It holds no credential.
type Manifest struct {
	Version int      `json:"version"`
	Task    tes.Task `json:"task"`
	// TailBytes bounds what is kept of each stream of each executor.
	TailBytes int `json:"tailBytes"`
	// Timeout bounds the run of each executor. Zero is no bound.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Resumed is set when the task's directory is a clone of a failed task's.
	// Task.ID is then that of the task that first made the directory.
	Resumed bool `json:"resumed,omitempty"`
	// UploadOnly is set for a rerun that uploads from the directory of the task Task.ID.
	UploadOnly bool `json:"uploadOnly,omitempty"`
	// RequireOutputs makes an error of whatever is left out of an output, and
	// makes no exception for workflow engines.
	RequireOutputs bool      `json:"requireOutputs,omitempty"`
	Transfers      Transfers `json:"transfers"`
}

// DefaultRetryWindow outlasts an ordinary outage of a store.
const DefaultRetryWindow = 30 * time.Minute

// Transfers says how URLs are reached.
type Transfers struct {
	// Parallel is the number of files in flight at once.
	Parallel int `json:"parallel"`
	// RetryWindow is for how long a host may keep failing before its transfers
	// are given up. Zero is DefaultRetryWindow.
	RetryWindow time.Duration `json:"retryWindow,omitempty"`
	// AllowedDirs are the directories of the worker that file URLs may name.
	AllowedDirs []string     `json:"allowedDirs,omitempty"`
	HTTP        HTTP         `json:"http,omitzero"`
	S3          []S3Endpoint `json:"s3,omitempty"`
	Cache       *Cache       `json:"cache,omitempty"`
}

// Cache is where the worker keeps remote files for other tasks.
type Cache struct {
	Dir      string `json:"dir"`
	MaxBytes int64  `json:"maxBytes"`
	// Scope is the same for the tasks that may share an entry.
	Scope string `json:"scope"`
}

// HTTP governs http:// and https:// inputs.
type HTTP struct {
	Disabled bool `json:"disabled,omitempty"`
	// Timeout bounds each silence of the server, not the whole transfer.
	Timeout        time.Duration `json:"timeout,omitempty"`
	AllowLinkLocal bool          `json:"allowLinkLocal,omitempty"`
	// DenyPrivate refuses every private address but those of Allowed. Denied is refused in any case.
	DenyPrivate bool     `json:"denyPrivate,omitempty"`
	Allowed     Networks `json:"allowed,omitempty"`
	Denied      Networks `json:"denied,omitempty"`
}

// S3Endpoint is one S3 service.
type S3Endpoint struct {
	// URL has a scheme and a host.
	URL    string `json:"url"`
	Region string `json:"region,omitempty"`
	// Bucket, if set, is the only one that the endpoint serves, and Prefixes the only folders in it.
	Bucket   string   `json:"bucket,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
	ReadOnly bool     `json:"readOnly,omitempty"`
	KMSKeyID string   `json:"kmsKeyId,omitempty"`
	// Identity says where credentials come from.
	Identity Identity `json:"identity"`
	Read     *Route   `json:"read,omitempty"`
	Write    *Route   `json:"write,omitempty"`
}

// Identity is a source of S3 credentials.
type Identity string

// The sources of S3 credentials.
const (
	// IdentitySecret reads the variables that S3Env names.
	IdentitySecret Identity = "secret"
	// IdentityPod uses the AWS variables and web identity token of the Pod.
	IdentityPod Identity = "pod"
	// IdentityAnonymous signs nothing.
	IdentityAnonymous Identity = "anonymous"
)

// SecretKey is a key of an S3 credentials Secret.
type SecretKey string

// The keys of an S3 credentials Secret. SessionToken is optional.
const (
	AccessKeyID     SecretKey = "AWS_ACCESS_KEY_ID"
	SecretAccessKey SecretKey = "AWS_SECRET_ACCESS_KEY"
	SessionToken    SecretKey = "AWS_SESSION_TOKEN"
)

// S3Env names the worker's variable that holds a key for Transfers.S3[endpoint].
func S3Env(endpoint int, key SecretKey) string {
	return fmt.Sprintf("STOWAGE_S3_%d_%s", endpoint, key)
}

// Route reaches a part of a bucket through a mount in the worker: the object
// Prefix/a/b is the file MountPath/a/b.
type Route struct {
	MountPath string `json:"mountPath"`
	// Prefix has no slash at either end. It is empty for the whole bucket.
	Prefix string `json:"prefix,omitempty"`
	// Timeout bounds the wait for a written object to show through the S3 API.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Assignment tells an executor's containers who they are.
type Assignment struct {
	Executor int `json:"executor"`
	// Mounts are the points at which DirFiles is mounted, as mounts.Choose gives them.
	Mounts []string `json:"mounts,omitempty"`
	// Expected is the image for which they were chosen, if the container names its image by a tag.
	Expected Expected `json:"expected,omitzero"`
	// Architecture is that of the node on which that image was inspected.
	Architecture string `json:"architecture,omitempty"`
	// Reserved are paths that the Pod or its runtime mounts. They and their
	// ancestors count as taken, whatever the image holds.
	Reserved []string `json:"reserved,omitempty"`
	// InTurn is set where a worker in the same Pod says when to begin.
	InTurn bool `json:"inTurn,omitempty"`
	// Salvaged is set where a container of the same Pod runs VerbSalvage.
	Salvaged bool `json:"salvaged,omitempty"`
}

// Expected is what a tag named when it was last inspected.
type Expected struct {
	Digest string `json:"digest"`
	// Layers holds that of mounts.Image for each node where it is known, and Key is where the answer for the tag is stored.
	Layers []string `json:"layers,omitempty"`
	Key    string   `json:"key"`
}

// Lineup tells a worker about the other containers of its Pod.
type Lineup struct {
	// Dirs and Files are the paths of DirFiles that executors mount.
	Dirs  []string `json:"dirs,omitempty"`
	Files []string `json:"files,omitempty"`
	// Copied holds the inputs that an executor will copy, on the guess that they are small and of the stated type.
	Copied []int `json:"copied,omitempty"`
	// Architectures are those of the executors' assignments.
	Architectures []string `json:"architectures,omitempty"`
	// Probes holds, in a stored plan of version 1, the first executor of each image.
	Probes []int `json:"probes,omitempty"`
}
