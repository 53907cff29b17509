package tes

import (
	"maps"
	"slices"
	"strings"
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
)

// Parameters lists every Parameter.
func Parameters() []Parameter {
	return []Parameter{GPUCount, GPUResource, StorageProfile}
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

// UnsupportedParameters lists, in order, the keys that Stowage does not know.
func (r Resources) UnsupportedParameters() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.BackendParameters)), func(key string) bool {
		return slices.Contains(Parameters(), Parameter(strings.ToLower(key)))
	})
}
