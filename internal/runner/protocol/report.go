package protocol

import (
	"time"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/mounts"
)

// The bounds of a Report, as JSON. With the tails they keep it below 512 KiB.
const (
	MaxOutputListBytes = 256 << 10
	MaxImageBytes      = 448 << 10
	MaxNotes           = 20
	MaxNoteBytes       = 1 << 10
)

// LayersLength is that of Report.Layers, unless it is empty.
const LayersLength = 24

// ExitKilled is the exit code of a process that SIGKILL ended, as when memory runs out.
const ExitKilled = 137

// ExitTimedOut is the exit code of a command that ran past its timeout, as timeout(1) has it.
const ExitTimedOut = 124

// CacheUsage counts the inputs' files that were in the cache, and those that could have been.
type CacheUsage struct {
	Hits      int64 `json:"hits,omitempty"`
	HitBytes  int64 `json:"hitBytes,omitempty"`
	Misses    int64 `json:"misses,omitempty"`
	MissBytes int64 `json:"missBytes,omitempty"`
}

// CacheEntry is a file in the cache.
type CacheEntry struct {
	URL   string    `json:"url"`
	Bytes int64     `json:"bytes"`
	Used  time.Time `json:"used"`
}

// Usage is what a step has used, in the terms of api.Usage.
type Usage struct {
	PeakMemoryBytes int64         `json:"peakMemoryBytes,omitempty"`
	PeakDiskBytes   int64         `json:"peakDiskBytes,omitempty"`
	CPU             time.Duration `json:"cpu,omitempty"`
	InputBytes      int64         `json:"inputBytes,omitempty"`
	OutputBytes     int64         `json:"outputBytes,omitempty"`
}

// Report is the last thing that a step writes.
type Report struct {
	// Error says why the step could not do its work. A command that fails, or
	// cannot be found, is no such error: it has an ExitCode.
	Error string `json:"error,omitempty"`
	// Interrupted is set when the step was told to stop before it finished.
	Interrupted bool `json:"interrupted,omitempty"`
	// Skipped is set for an executor that did not run, because an earlier one failed.
	Skipped bool `json:"skipped,omitempty"`
	// Resumable is set by a recovery that found no command cut off.
	Resumable bool `json:"resumable,omitempty"`
	// Executors is set by a recovery that found none left to run. It holds their reports, without streams or notes.
	Executors []Report `json:"executors,omitempty"`
	// Unconfirmed is set by a recovery. It holds the executors that began without knowing that their mounts suit their image.
	Unconfirmed []int `json:"unconfirmed,omitempty"`
	// Deferred is set by a worker that leaves the upload to a Job of its own.
	Deferred bool `json:"deferred,omitempty"`
	// Notes go to the task's system log.
	Notes []string `json:"notes,omitempty"`

	// Cache is set by staging that had a cache.
	Cache *CacheUsage `json:"cache,omitempty"`
	// Entries lists as many as fit of the files that an operation on the cache dealt with.
	Entries []CacheEntry `json:"entries,omitempty"`
	// Linked is set by staging that left an input in the cache. The task's files then serve only while this Pod lasts.
	Linked bool `json:"linked,omitempty"`
	// NoCache says why the Pod's executors cannot mount their part of the cache.
	NoCache string `json:"noCache,omitempty"`
	// Staged marks the report of staging in the log of a worker that goes on to other steps.
	Staged bool `json:"staged,omitempty"`
	// Inputs and Architecture are what staging found, and Image what an inspection did.
	Architecture string        `json:"architecture,omitempty"`
	Inputs       mounts.Inputs `json:"inputs,omitzero"`
	Image        *mounts.Image `json:"image,omitempty"`

	// Remount is set when the Pod's executors need other mounts. A probe also lists them in
	// Mounts, and sets Unmounted if they leave an output in the container's own filesystem.
	Remount   bool     `json:"remount,omitempty"`
	Mounts    []string `json:"mounts,omitempty"`
	Unmounted bool     `json:"unmounted,omitempty"`

	ExitCode    int32       `json:"exitCode,omitempty"`
	OutOfMemory bool        `json:"outOfMemory,omitempty"`
	StartTime   time.Time   `json:"startTime,omitzero"`
	EndTime     time.Time   `json:"endTime,omitzero"`
	Stdout      tes.Excerpt `json:"stdout,omitzero"`
	Stderr      tes.Excerpt `json:"stderr,omitzero"`
	// Pod is the one in which the command ran, and Logged is how much of each stream it has put in DirLogs.
	Pod    string   `json:"pod,omitempty"`
	Logged *Offsets `json:"logged,omitempty"`
	// LogsSaved is set by a worker that has copied all of the task's logs to the archive.
	LogsSaved bool `json:"logsSaved,omitempty"`
	// Usage is the step's own.
	Usage Usage `json:"usage,omitzero"`
	// TimedOut is the timeout that ended the command, if one did.
	TimedOut time.Duration `json:"timedOut,omitempty"`
	// OOMUnknown is set when only the container runtime can tell whether the command ran out of memory.
	OOMUnknown bool `json:"oomUnknown,omitempty"`
	// Layers is that of mounts.Image, for the executor's container.
	Layers string `json:"layers,omitempty"`
	// Uncopied says which outputs could not be copied out of the executor's container.
	Uncopied string `json:"uncopied,omitempty"`

	// Outputs lists uploaded files, as many as fit. A note gives the totals
	// when some are left out.
	Outputs []tes.OutputFileLog `json:"outputs,omitempty"`
	// HeldBack is set when an output was not stored, since it might have replaced a good file.
	HeldBack bool `json:"heldBack,omitempty"`
	// Untidy is set when the upload may have left unfinished files at the outputs' URLs.
	// A step that tidies or saves logs sets it if another try may succeed.
	Untidy bool `json:"untidy,omitempty"`
}
