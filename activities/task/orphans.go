package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/jobs"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// maxStrays keeps a sweep's history small. The next sweep takes the rest.
const maxStrays = 200

// FindOrphans lists the tasks that have objects but no running workflow. It
// asks about each workflow by its ID, since Temporal's lists lag.
func (a *Activities) FindOrphans(ctx context.Context) (payload.Strays, error) {
	current := a.Config.Current()
	footprints, warnings := a.Cluster.Footprints(ctx, a.survey(""))
	strays := payload.Strays{Warnings: warnings, Volumes: current.Volumes.Enabled}
	releasable, stuck := 0, 0
	for _, footprint := range footprints {
		activity.RecordHeartbeat(ctx)
		if releasable == maxStrays {
			strays.Warnings = append(strays.Warnings, fmt.Sprintf("stopped at %d orphans; sweep again for the rest", maxStrays))
			break
		}
		orphaned, err := a.judge(ctx, &footprint, current.Sweep.Grace)
		if err != nil {
			return payload.Strays{}, err
		}
		if !orphaned {
			continue
		}
		// Those that wait for a person have a budget of their own, or they would starve the rest.
		if footprint.Orphan.Reason == "" {
			releasable++
		} else if stuck++; stuck > maxStrays {
			continue
		}
		footprint.Patience = Patience(current.Service)
		strays.Found = append(strays.Found, footprint.Stray)
	}
	return strays, nil
}

// survey searches for one task's objects, or with no ID for those of all.
func (a *Activities) survey(id api.TaskID) jobs.Survey {
	current := a.Config.Current()
	survey := jobs.Survey{
		TaskID:            id,
		Installation:      a.Installation,
		Namespace:         plan.JobsNamespace(current.Document.Policy, current.Namespace),
		PersistentVolumes: plan.MakesPersistentVolumes(current.Document),
	}
	if current.Volumes.Enabled {
		survey.Records = a.Records
	}
	return survey
}

// open reports whether a workflow may yet go on, as a paused one may.
func open(status enums.WorkflowExecutionStatus) bool {
	return status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || status == enums.WORKFLOW_EXECUTION_STATUS_PAUSED
}

// judge reports whether a footprint is an orphan, and completes its Orphan.
func (a *Activities) judge(ctx context.Context, footprint *jobs.Footprint, grace time.Duration) (bool, error) {
	id := footprint.Owner.TaskID
	described, err := a.Temporal.DescribeWorkflowExecution(ctx, string(id), "")
	_, missing := errors.AsType[*serviceerror.NotFound](err)
	if err != nil && !missing {
		return false, fmt.Errorf("describe the workflow of task %s: %w", id, err)
	}
	task := described.GetWorkflowExecutionInfo()
	switch {
	case open(task.GetStatus()),
		time.Since(footprint.Newest) < grace,
		time.Now().Before(footprint.Expires),
		!missing && time.Since(task.GetCloseTime().AsTime()) < grace:
		return false, nil
	case missing && !footprint.Anchored && len(footprint.Holdings.Names()) > 0:
		footprint.Orphan.Outcome = api.SweepKept
		footprint.Orphan.Reason = "neither a workflow nor a worker Job shows that this storage is finished with; delete it by hand if it is"
	case footprint.Orphan.Outcome == api.SweepFound:
		footprint.Orphan.Reason = a.releaseWait(ctx, id)
	}
	// A workflow that was terminated never applied its policy. It counts as a failure.
	if task.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_TERMINATED || !footprint.Expires.IsZero() {
		return true, nil
	}
	if footprint.Outcome, err = a.Cluster.TerminatedOutcome(ctx, footprint.Owner); err != nil {
		return false, err
	}
	until, unsaved := task.GetCloseTime().AsTime().Add(footprint.Retention.Expiry), footprint.Outcome != nil && footprint.Outcome.Unsaved
	if footprint.Retention.Keeps(tes.SystemError, unsaved) && time.Now().Before(until) {
		footprint.RetainUntil = until
	}
	return true, nil
}

// releaseWait says what an earlier sweep's release of a task is waiting for, or "".
func (a *Activities) releaseWait(ctx context.Context, id api.TaskID) string {
	described, err := a.Temporal.DescribeWorkflowExecution(ctx, id.ReleaseID(), "")
	if err != nil || !open(described.GetWorkflowExecutionInfo().GetStatus()) {
		return ""
	}
	var status api.Status
	if answer, err := a.Temporal.QueryWorkflow(ctx, id.ReleaseID(), "", api.QueryStatus); err != nil || answer.Get(&status) != nil {
		return ""
	}
	return status.Waiting
}
