// Package tes holds the task document of the GA4GH Task Execution Service,
// version 1.1, with its validation and limits. Fields at their default are
// left out of the JSON form, because some clients refuse them.
package tes

import "time"

// Task is a list of commands with the files that they read and write. Stowage
// sets ID, State, Logs and CreationTime, and ignores them on submission.
type Task struct {
	ID           string            `json:"id,omitempty"`
	State        State             `json:"state,omitempty"`
	Name         string            `json:"name,omitempty"`
	Description  string            `json:"description,omitempty"`
	Inputs       []Input           `json:"inputs,omitempty"`
	Outputs      []Output          `json:"outputs,omitempty"`
	Resources    Resources         `json:"resources,omitzero"`
	Executors    []Executor        `json:"executors,omitempty"`
	Volumes      []string          `json:"volumes,omitempty"`
	Tags         map[string]string `json:"tags,omitempty"`
	Logs         []TaskLog         `json:"logs,omitempty"`
	CreationTime time.Time         `json:"creation_time,omitzero"`
}

// FileType says whether a path is a file or a directory. It is a hint: what
// is found at the path decides.
type FileType string

// The file types. The empty FileType means File.
const (
	File      FileType = "FILE"
	Directory FileType = "DIRECTORY"
)

// Input is a file or directory that is placed at Path before the first
// executor starts.
type Input struct {
	Name        string   `json:"name,omitempty"`
	Description string   `json:"description,omitempty"`
	URL         string   `json:"url,omitempty"`
	Path        string   `json:"path"`
	Type        FileType `json:"type,omitempty"`
	// Content is the file itself. It is a pointer because an empty file is valid.
	Content    *string `json:"content,omitempty"`
	Streamable bool    `json:"streamable,omitempty"`
}

// Inline reports whether the input comes from Content rather than from URL.
func (in Input) Inline() bool {
	return in.Content != nil && (*in.Content != "" || in.URL == "")
}

// Output is a file, directory or wildcard pattern that is uploaded to URL
// after the last executor that runs.
type Output struct {
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	URL         string `json:"url"`
	Path        string `json:"path"`
	// PathPrefix is removed from each match of a wildcard Path; the rest is
	// appended to URL.
	PathPrefix string   `json:"path_prefix,omitempty"`
	Type       FileType `json:"type,omitempty"`
}

// Resources is what each executor needs. Sizes are in units of 2^30 bytes, and
// zero selects the operator's default.
type Resources struct {
	CPUCores                float64           `json:"cpu_cores,omitempty"`
	Preemptible             bool              `json:"preemptible,omitempty"`
	RAMGb                   float64           `json:"ram_gb,omitempty"`
	DiskGb                  float64           `json:"disk_gb,omitempty"`
	Zones                   []string          `json:"zones,omitempty"`
	BackendParameters       map[string]string `json:"backend_parameters,omitempty"`
	BackendParametersStrict bool              `json:"backend_parameters_strict,omitempty"`
}

// Executor is one command in one container image.
type Executor struct {
	Image       string            `json:"image"`
	Command     []string          `json:"command"`
	Workdir     string            `json:"workdir,omitempty"`
	Stdin       string            `json:"stdin,omitempty"`
	Stdout      string            `json:"stdout,omitempty"`
	Stderr      string            `json:"stderr,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	IgnoreError bool              `json:"ignore_error,omitempty"`
}

// TaskLog is what happened to a task. A task has at most one: a Pod that is
// retried adds a system log, so the first and the last TaskLog always agree.
type TaskLog struct {
	Logs       []ExecutorLog     `json:"logs"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	StartTime  time.Time         `json:"start_time,omitzero"`
	EndTime    time.Time         `json:"end_time,omitzero"`
	Outputs    []OutputFileLog   `json:"outputs"`
	SystemLogs []string          `json:"system_logs,omitempty"`
}

// ExecutorLog is the result of an executor that has finished.
type ExecutorLog struct {
	StartTime time.Time `json:"start_time,omitzero"`
	EndTime   time.Time `json:"end_time,omitzero"`
	Stdout    string    `json:"stdout,omitempty"`
	Stderr    string    `json:"stderr,omitempty"`
	ExitCode  int32     `json:"exit_code"`
}

// OutputFileLog is one file that was uploaded.
type OutputFileLog struct {
	URL  string `json:"url"`
	Path string `json:"path"`
	// SizeBytes is a decimal number, which TES carries as a string.
	SizeBytes string `json:"size_bytes,omitempty"`
}
