package task

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// errRescheduled says that the task goes on with other Jobs than the one whose Pod was lost.
var errRescheduled = errors.New("the task's pending Jobs have changed")

// recover decides how a task goes on when a Pod is lost with steps left. Only the
// task's files can tell whether a command was cut off, so a step of its own asks them.
func (t *task) recover(ctx workflow.Context, left []payload.Step, seen payload.Observation) error {
	// An executor that was killed under ignore_error has not seen to it that its files are whole.
	killed := len(t.Executors) > 0 && t.Executors[len(t.Executors)-1].ExitCode == protocol.ExitKilled
	ended := t.halted() || t.succeeded() && !killed
	switch {
	case !t.plan.Recovers && seen.NodeFailed:
		return api.Permanentf("%s; what earlier steps wrote may be incomplete, so run the task again", seen.Lost)
	case !t.plan.Recovers, left[0].Kind == payload.StepRecover, t.upload != nil:
		return nil
	case ended && len(t.plan.Jobs) > 1:
		return nil
	case ended:
		t.pending = []payload.Job{t.uploadJob()}
		return errRescheduled
	}
	if err := t.checkFiles(ctx, seen.NodeFailed); err != nil || t.recovered.Resumable {
		return err
	}
	return cmp.Or(t.startOver(ctx), errRescheduled)
}

// checkAbandoned finds out whether the executors ended unseen in a lost Pod that
// will not be replaced, since the workspace then holds a result. It fails only when canceled.
func (t *task) checkAbandoned(ctx workflow.Context, left []payload.Step, seen payload.Observation) error {
	if !t.plan.Recovers || len(t.task.Outputs) == 0 || t.halted() || t.succeeded() || left[0].Kind == payload.StepRecover {
		return nil
	}
	if err := t.checkFiles(ctx, seen.NodeFailed); err != nil && ctx.Err() == nil {
		t.Note(ctx, "%v", err)
	}
	return ctx.Err()
}

// checkFiles begins the next attempt. Its Pod is small, so if it finds no node after
// a node has failed, the workspace is on that one: it waits as for a mount, not as for room.
func (t *task) checkFiles(ctx workflow.Context, nodeFailed bool) error {
	t.jobs.progress.Attempt.Number++
	runner := t.jobs
	runner.Waiter = &durable.Waiter{Journal: t.Journal, Deadlines: maps.Clone(t.jobs.Deadlines)}
	if limit := runner.Deadlines[api.CauseMount]; nodeFailed && limit > 0 {
		runner.Deadlines[api.CauseSchedule] = min(limit, cmp.Or(runner.Deadlines[api.CauseSchedule], limit))
	}
	err := runner.run(ctx, plan.RecoverJob(&t.plan.Jobs[0].Object, t.jobs.progress.Attempt.Number)) //workflowcheck:ignore It copies maps, in any order.
	t.unchecked = err != nil
	return err
}

// growMemory starts the task again with more memory. The attempt that ran out has uploaded nothing.
func (t *task) growMemory(ctx workflow.Context) error {
	progress := &t.jobs.progress
	progress.Memory = &t.moreMemory[t.grown]
	t.grown++
	t.restarts++
	progress.Attempt.Number++
	t.outgrown, t.uploadDeferred, t.uploaded = false, false, nil
	t.Note(ctx, "the next attempt has %s of memory", progress.Memory)
	return t.startOver(ctx)
}

// startOver gives up the files of the last attempt. The next starts in clones of
// the latest checkpoint, or else in a new directory with new clones of its inputs.
func (t *task) startOver(ctx workflow.Context) error {
	progress, from := &t.jobs.progress, cmp.Or(t.Checkpoint, t.resume)
	t.pending, progress.Attempt.Files, t.recovered = t.plan.Jobs, progress.Attempt.Number, payload.StepResult{}
	clear(t.digests)
	t.cutShort = true
	if from != nil {
		progress.Attempt = from.Attempt
	}
	if t.Checkpoint != nil {
		t.pending, t.Executors = t.plan.Jobs[1+from.Executor:], slices.Clone(t.Executors[:from.Executor])
		t.Note(ctx, "starting again from the snapshot before executor %d", from.Executor)
	} else {
		t.Executors, progress.Architecture = nil, ""
		t.Note(ctx, "starting again from fresh inputs and the first executor")
	}
	datasets, claims := plan.Replacements(t.plan, from, t.plan.Limits.Retries-t.jobs.tally.retries+t.jobs.tally.excused+t.grown+t.moves)
	if len(datasets) == 0 {
		return nil
	}
	// Noted first, for the release: a creation that timed out may still have happened.
	for _, dataset := range datasets {
		t.replacements = append(t.replacements, dataset.Claim.Name)
	}
	if _, err := t.provision(ctx, datasets, payload.ProvisionRequest{}); err != nil {
		return err
	}
	if workspace, _ := t.plan.Storage.WorkspaceVolume(); claims[workspace.Claim] != "" {
		t.earlierWorkspaces = append(t.earlierWorkspaces, progress.Claim(workspace.Claim))
	}
	progress.Claims = claims
	return nil
}
