package api

// Stream is one of an executor's two output streams.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// ArchivedLogs says where the Archive has a task's whole logs.
type ArchivedLogs struct {
	// Dir is a path below the archive.
	Dir string `json:"dir"`
	// MaxBytes is the most that is kept of all of the task's streams together.
	MaxBytes int64 `json:"maxBytes"`
	// Live is set if output is archived as it is printed, and not only once the task has ended.
	Live bool `json:"live,omitempty"`
}
