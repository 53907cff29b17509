package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// Examine checks what tasks need, from where they run: by the control pool's
// configuration and with the cluster pool's rights.
func Examine(ctx workflow.Context) (api.Examination, error) {
	local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: 10 * time.Second})
	var samples payload.Samples
	if err := workflow.ExecuteLocalActivity(local, planner.PlanSamples).Get(ctx, &samples); err != nil {
		return api.Examination{}, err
	}
	patient := workflow.WithStartToCloseTimeout(inCluster(ctx, "examine the cluster"), 2*time.Minute)
	examination, err := call(patient, clusterPool.ExamineCluster, samples.Plans)
	var storage api.Examination
	if err == nil {
		err = workflow.ExecuteActivity(inCluster(ctx, "examine the storage owners"), volumePool.ExamineOwners).Get(ctx, &storage)
	}
	examination.Findings, examination.Owners = slices.Concat(samples.Findings, examination.Findings, storage.Findings), storage.Owners
	return examination, err
}
