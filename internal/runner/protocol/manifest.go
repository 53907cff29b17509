// Package protocol is the contract between Stowage and stowage-step, the program
// that runs in task Pods. Orders go in through arguments and the environment;
// output and a report come back through the container's log. So a Pod needs no
// Kubernetes token and no route to Temporal.
package protocol

import (
	"time"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
)

// Version is the version of this contract. Tasks that were planned under
// version 1 still run; their executors take no turn from DirResults.
const Version = 2

// Program is the name of the step program, on the PATH of the worker image.
const Program = "stowage-step"

// CloudProgram is the Program with the clients of Google Cloud Storage and Azure, which make it several
// times as large. It lies beside the Program, and serves as the worker of a task that needs them.
const CloudProgram = "stowage-cloud"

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
	// VerbExec runs the executor of the Assignment. Its arguments only show people the command, which may be too long for them.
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
	// VerbSaveLogs copies the executors' whole logs to the archive.
	VerbSaveLogs Verb = "save-logs"
	// VerbWipe removes the task's directory.
	VerbWipe Verb = "wipe"
	// VerbConduct stages and uploads in a Pod that runs every step, and gives
	// the executors their turns in between. EnvLineup holds its Lineup.
	VerbConduct Verb = "conduct"
	// VerbReady takes no argument, and returns once VerbConduct has made what
	// the Pod's other containers need in order to start.
	VerbReady Verb = "ready"
	// These serve the operations of the same names. The directory of VerbFill is the volume to fill.
	VerbListCache Verb = "cache-list"
	VerbWarmCache Verb = "cache-warm"
	VerbDropCache Verb = "cache-drop"
	VerbFill      Verb = "fill"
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
	// Archived is set in place of the inputs of a large task.
	Archived *Archived `json:"archived,omitempty"`
	// Logs is nil where only the tails are kept.
	Logs *Logs `json:"logs,omitempty"`
	// URLs are those of a verb that serves an operation.
	URLs []string `json:"urls,omitempty"`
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
	AllowedDirs []string `json:"allowedDirs,omitempty"`
	HTTP        HTTP     `json:"http,omitzero"`
	// Endpoints are of every scheme. Their key is that of stored plans.
	Endpoints []Endpoint `json:"s3,omitempty"`
	// Archive is the installation's, if the task could otherwise reach it.
	Archive *ArchivePlace `json:"archive,omitempty"`
	Cache   *Cache        `json:"cache,omitempty"`
}

// Cache is where the worker keeps remote files for other tasks.
type Cache struct {
	Dir      string `json:"dir"`
	MaxBytes int64  `json:"maxBytes"`
	// Scope is the same for the tasks that may share an entry.
	Scope string `json:"scope"`
	// Links, if set, is the task's own directory below CacheLinks. Its executors mount that at LinkedInputs.
	Links string `json:"links,omitempty"`
}

const (
	// CacheLinks is the directory of a cache in which tasks have hard links to their streamable inputs.
	CacheLinks = "links"
	// LinkedInputs mirrors the paths of those inputs, each of which is a symbolic link into it.
	LinkedInputs = ExecutorRoot + "/inputs"
)

// HTTP governs inputs from web, FTP and DRS servers.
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
	Copied mounts.Set `json:"copied,omitempty"`
	// Architectures are those of the executors' assignments.
	Architectures []string `json:"architectures,omitempty"`
	// Probes holds, in a stored plan of version 1, the first executor of each image.
	Probes []int `json:"probes,omitempty"`
}
