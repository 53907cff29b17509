package doctor

import (
	"maps"
	"slices"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/storageconfig"
)

// PlanSamples plans a trivial task with no profile, and one with each profile.
func PlanSamples(document storageconfig.Document, plan func(payload.PlanRequest) (payload.Plan, error)) payload.Samples {
	var found findings
	var plans []payload.Plan
	profiles := slices.Sorted(maps.Keys(document.Profiles))
	for _, profile := range slices.Insert(profiles, 0, "") {
		task, which := tes.Task{Executors: []tes.Executor{{Image: "sample.invalid/never-pulled", Command: []string{"true"}}}}, "a task"
		if profile != "" {
			task.Resources.BackendParameters = map[string]string{string(tes.StorageProfile): profile}
			which += " with the profile " + profile
		}
		planned, err := plan(payload.PlanRequest{ID: "sample", Task: task})
		if err != nil {
			found.fail("plan", `mend the storage document; "stowage plan" tries one offline`, "%s cannot be planned: %v", which, err)
			continue
		}
		plans = append(plans, planned)
	}
	return payload.Samples{Plans: plans, Findings: found}
}
