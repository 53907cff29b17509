package protocol

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// This file names the files that hold a task's whole logs. An executor writes each stream to a file in DirLogs. A worker copies
// that to the archive in blocks, so that it needs no right but to write, and a reader can go to any offset.

const (
	// DirLogs is in DirResults.
	DirLogs = "logs"
	// EnvPod gives an executor the name of its Pod.
	EnvPod = "STOWAGE_POD"
	// LogBlockBytes is the size of each block of a stream but the last.
	LogBlockBytes = 256 << 10
	// growing ends the name of a block that may still grow. A late write of it so cannot replace the finished one.
	growing = ".part"
)

// Logs says how a task's whole logs reach the archive.
type Logs struct {
	// Dir, MaxBytes and Live are those of api.ArchivedLogs.
	Dir      string `json:"dir"`
	MaxBytes int64  `json:"maxBytes"`
	Live     bool   `json:"live,omitempty"`
	// URL is the archive's. Claim holds its folder, unless every node has that.
	URL   string `json:"url"`
	Claim string `json:"claim,omitempty"`
	// Endpoint is set for a bucket.
	Endpoint *Endpoint `json:"endpoint,omitempty"`
}

// ArchiveMount is where a worker finds an archive that is a folder. No task's file URL can reach it, as none can ExecutorRoot.
const ArchiveMount = ExecutorRoot + "/archive"

// LogName names a stream of one run of an executor. Names sort by their Start.
type LogName struct {
	Start    time.Time
	Pod      string
	Executor int
	Stream   Stream
}

func (n LogName) String() string {
	return fmt.Sprintf("%013d_%s_%d.%s", n.Start.UnixMilli(), n.Pod, n.Executor, n.Stream)
}

// Block returns the name of one block of the stream in the archive.
func (n LogName) Block(index int64, finished bool) string {
	if finished {
		return fmt.Sprintf("%s.%06d", n, index)
	}
	return n.Block(index, true) + growing
}

var logName = regexp.MustCompile(`^(\d{13})_([-.a-z0-9]{0,253})_(0|[1-9]\d{0,5})\.(stdout|stderr)(?:\.(\d{6,9})(?:\` + growing + `)?)?$`)

// ParseLogName reverses String and Block. block is -1 for the name of a whole stream.
func ParseLogName(text string) (_ LogName, block int64, found bool) {
	match := logName.FindStringSubmatch(text)
	if match == nil {
		return LogName{}, 0, false
	}
	number := func(digits string) int64 {
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return n
		}
		return -1
	}
	return LogName{Start: time.UnixMilli(number(match[1])), Pod: match[2], Executor: int(number(match[3])), Stream: Stream(match[4])}, number(match[5]), true
}
