package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// PlanSamples plans a trivial task with no profile, and one with each profile.
func PlanSamples(document storageconfig.Document, plan func(payload.PlanRequest) (payload.Plan, error)) (samples payload.Samples) {
	profiles := slices.Sorted(maps.Keys(document.Profiles))
	for _, profile := range slices.Insert(profiles, 0, "") {
		task, which := tes.Task{Executors: []tes.Executor{{Image: "sample.invalid/never-pulled", Command: []string{"true"}}}}, "a task"
		if profile != "" {
			task.Resources.BackendParameters = map[string]string{string(tes.StorageProfile): profile}
			which += " with the profile " + profile
		}
		planned, err := plan(payload.PlanRequest{ID: "sample", Task: task})
		if err != nil {
			samples.Findings = append(samples.Findings, api.Finding{
				Check: "plan", Verdict: api.VerdictFailed, Detail: fmt.Sprintf("%s cannot be planned: %v", which, err),
				Remedy: `mend the storage document; "stowage plan" tries one offline`,
			})
			continue
		}
		samples.Plans = append(samples.Plans, planned)
	}
	return samples
}
