package server

import (
	"math"
	"strconv"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// view is how much of a task a reply holds.
type view string

const (
	viewMinimal view = "MINIMAL"
	viewBasic   view = "BASIC"
	viewFull    view = "FULL"
)

// of returns the BASIC or FULL view of a record, which it takes apart.
func (v view) of(record starter.Record) tes.Task {
	task := record.TES()
	log := &task.Logs[0]
	moveLargeSizes(log)
	if v == viewFull {
		return task
	}
	for i := range task.Inputs {
		task.Inputs[i].Content = nil
	}
	for i := range log.Logs {
		log.Logs[i].Stdout, log.Logs[i].Stderr = "", ""
	}
	log.SystemLogs = nil
	return task
}

// moveLargeSizes puts sizes of 2 GiB and more in the log's metadata. Cromwell
// reads size_bytes as a 32-bit number and fails the call if it is larger,
// under whichever prefix it is configured with.
func moveLargeSizes(log *tes.TaskLog) {
	for i, output := range log.Outputs {
		if size, err := strconv.ParseInt(output.SizeBytes, 10, 64); err != nil || size <= math.MaxInt32 {
			continue
		}
		if log.Metadata == nil {
			log.Metadata = map[string]string{}
		}
		log.Metadata["size_bytes:"+output.URL] = output.SizeBytes
		log.Outputs[i].SizeBytes = ""
	}
}

// dropNewerFields clears the fields that TES gained after 0.4.
func dropNewerFields(task *tes.Task) {
	task.Resources.BackendParameters, task.Resources.BackendParametersStrict = nil, false
	for i := range task.Inputs {
		task.Inputs[i].Streamable = false
	}
	for i := range task.Outputs {
		task.Outputs[i].PathPrefix = ""
	}
	for i := range task.Executors {
		task.Executors[i].IgnoreError = false
	}
}
