package api

import "github.com/stowage-dev/stowage/api/tes"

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
	// Progress is "" while more may come.
	Progress LogProgress `json:"progress,omitempty"`
}

// Delayed reports whether a task's release waits for the archive. It accepts nil.
func (l *ArchivedLogs) Delayed() bool { return l != nil && l.Progress == LogsDelayed }

// LogProgress says how far the logs of an ended task have come.
type LogProgress string

// The values of LogProgress.
const (
	// LogsInRecord says that the tails in the task's Status are all that it printed.
	LogsInRecord LogProgress = "inRecord"
	// LogsDelayed says that the workspace holds the rest until the archive is back.
	LogsDelayed LogProgress = "delayed"
	// LogsSaved says that the archive has all that it will get.
	LogsSaved LogProgress = "saved"
)

// Offsets holds a number of bytes for each stream.
type Offsets struct {
	Stdout int64 `json:"stdout,omitempty"`
	Stderr int64 `json:"stderr,omitempty"`
}

// Of returns the number for one stream.
func (o *Offsets) Of(stream Stream) *int64 {
	if stream == Stdout {
		return &o.Stdout
	}
	return &o.Stderr
}

// Container locates one attempt of an executor. A retry has another Job, and
// its streams start again at offset zero.
type Container struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Name      string `json:"name"`
}

// OutputRequest asks for what a container's log holds of an executor's output.
type OutputRequest struct {
	Container Container `json:"container"`
	From      Offsets   `json:"from,omitzero"`
	// Wait holds the answer back for a few seconds while there is nothing new.
	Wait bool `json:"wait,omitempty"`
	// TailBytes, if set, asks for that much of the end of each stream instead.
	TailBytes int `json:"tailBytes,omitempty"`
}

// OutputPage is the next output of each stream. An excerpt starts past the requested
// offset when Kubernetes no longer has the bytes between.
type OutputPage struct {
	Stdout tes.Excerpt `json:"stdout,omitzero"`
	Stderr tes.Excerpt `json:"stderr,omitzero"`
	// Done is set when the container has nothing more to give.
	Done bool `json:"done,omitempty"`
}
