// Package doctor holds the workflows that report on an installation from inside its pools.
package doctor

import (
	"encoding/json"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/activities/doctor"
	tasks "github.com/stowage-dev/stowage/activities/task"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// These are nil. Their methods serve only to name activities, with types.
var (
	clusterPool *doctor.Activities
	planner     *tasks.Planner
)

// Examine checks what tasks need, from where they run: by the control pool's
// configuration and with the cluster pool's rights.
func Examine(ctx workflow.Context) (api.Examination, error) {
	local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: 10 * time.Second})
	var samples payload.Samples
	if err := workflow.ExecuteLocalActivity(local, planner.PlanSamples).Get(ctx, &samples); err != nil {
		return api.Examination{}, err
	}
	slow := workflow.WithStartToCloseTimeout(durable.InCluster(ctx, "examine the cluster"), 2*time.Minute)
	examination, err := durable.Call(slow, clusterPool.ExamineCluster, samples.Plans)
	var storage api.Examination
	if err == nil {
		err = workflow.ExecuteActivity(durable.InCluster(ctx, "examine the storage owners"), clusterPool.ExamineOwners).Get(ctx, &storage)
	}
	examination.Findings, examination.Owners = slices.Concat(samples.Findings, examination.Findings, storage.Findings), storage.Owners
	return examination, err
}

// ShowConfig returns the configuration report of the worker that runs it.
func ShowConfig(ctx workflow.Context) (json.RawMessage, error) {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: 5 * time.Second})
	var report json.RawMessage
	err := workflow.ExecuteLocalActivity(ctx, planner.ReportConfig).Get(ctx, &report)
	return report, err
}
