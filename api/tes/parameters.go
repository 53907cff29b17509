package tes

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Parameter is a key of Resources.BackendParameters that Stowage supports.
// Keys are matched without regard to case.
type Parameter string

// The supported backend parameters.
const (
	// GPUCount is the number of GPUs for each executor.
	GPUCount Parameter = "gpu_count"
	// GPUResource is the Kubernetes resource that GPUCount counts.
	GPUResource Parameter = "gpu_resource"
	// StorageProfile selects one of the operator's named profiles.
	StorageProfile Parameter = "storage_profile"
	// OptionalOutputs is "true" when an output need not be written.
	OptionalOutputs Parameter = "optional_outputs"
	// KeepWorkspaceOnRetry is "true" when a command that was cut off is to run
	// again on the files that it left.
	KeepWorkspaceOnRetry Parameter = "keep_workspace_on_retry"
	// Timeout is for how long each executor may run, such as "90m".
	Timeout Parameter = "timeout"
	// MaxRAMGb is the most memory with which a task that ran out of it starts again.
	MaxRAMGb Parameter = "max_ram_gb"
	// Queue is the LocalQueue of Kueue in which the task waits.
	Queue Parameter = "queue"
	// Priority is the task's WorkloadPriorityClass in that queue.
	Priority Parameter = "priority"
)

// Parameters lists every Parameter.
func Parameters() []Parameter {
	return []Parameter{GPUCount, GPUResource, StorageProfile, OptionalOutputs, KeepWorkspaceOnRetry, Timeout, MaxRAMGb, Queue, Priority}
}

// Parameter returns the value of a backend parameter, or "".
func (r Resources) Parameter(name Parameter) string {
	for _, key := range slices.Sorted(maps.Keys(r.BackendParameters)) {
		if strings.EqualFold(key, string(name)) {
			return r.BackendParameters[key]
		}
	}
	return ""
}

// Enabled reports whether a backend parameter is true.
func (r Resources) Enabled(name Parameter) bool {
	enabled, _ := strconv.ParseBool(r.Parameter(name)) // Validate refuses any other word.
	return enabled
}

// Timeout returns the parameter of that name, or zero.
func (r Resources) Timeout() time.Duration {
	timeout, _ := time.ParseDuration(r.Parameter(Timeout)) // Validate refuses any other text.
	return timeout
}

// MaxRAMGb returns the parameter of that name, or zero.
func (r Resources) MaxRAMGb() float64 {
	gb, _ := strconv.ParseFloat(r.Parameter(MaxRAMGb), 64) // Validate refuses any other text.
	return gb
}

// UnsupportedParameters lists, in order, the keys that Stowage does not know.
func (r Resources) UnsupportedParameters() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.BackendParameters)), func(key string) bool {
		return slices.Contains(Parameters(), Parameter(strings.ToLower(key)))
	})
}
