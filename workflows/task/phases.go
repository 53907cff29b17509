package task

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
)

// This file records where a task's time went, and what it used.

func phaseOf(s payload.Step) (_ api.Phase, found bool) {
	switch s.Kind {
	case payload.StepStage:
		return api.Phase{Kind: api.PhaseStaging}, true
	case payload.StepExecutor:
		return api.Phase{Kind: api.PhaseRunning, Executor: s.Executor}, true
	case payload.StepUpload:
		return api.Phase{Kind: api.PhaseUpload}, true
	default:
		return api.Phase{}, false
	}
}

// openPhase returns the phase that has begun and not ended, or nil.
func (r *taskRecord) openPhase() *api.Phase {
	if n := len(r.Phases); n > 0 && r.Phases[n-1].End.IsZero() {
		return &r.Phases[n-1]
	}
	return nil
}

// beginPhase goes by when the workflow heard of a step, until the step's report says better.
func (r *taskRecord) beginPhase(ctx workflow.Context, s payload.Step) {
	if phase, found := phaseOf(s); found && r.openPhase() == nil {
		phase.Attempt, phase.Start = r.restarts, workflow.Now(ctx)
		r.Phases = append(r.Phases, phase)
	}
}

func (r *taskRecord) endPhase(ctx workflow.Context, s payload.Step, result payload.StepResult) {
	if _, found := phaseOf(s); !found {
		return
	}
	// A Pod repeats the reports of the executors that ended before it, in this task or in the one that it reruns.
	if s.Kind == payload.StepExecutor && (s.Executor < r.replayed || !result.StartTime.IsZero() && slices.ContainsFunc(r.Phases, func(p api.Phase) bool {
		return p.Kind == api.PhaseRunning && p.Executor == s.Executor && p.Start.Equal(result.StartTime) && !p.End.IsZero()
	})) {
		r.dropPhase()
		return
	}
	r.beginPhase(ctx, s)
	phase := r.openPhase()
	if phase.End = workflow.Now(ctx); !result.StartTime.IsZero() && !result.EndTime.IsZero() {
		phase.Start, phase.End = result.StartTime, result.EndTime
	}
	// An executor that was killed unmeasured has its container's start, and that came before its turn.
	if n := len(r.Phases); n > 1 && s.Kind == payload.StepExecutor && result.Usage.CPU == 0 && phase.Start.Before(r.Phases[n-2].End) {
		phase.Start = r.Phases[n-2].End
	}
	all, step := &r.Usage, result.Usage
	all.PeakMemoryBytes, all.PeakDiskBytes = max(all.PeakMemoryBytes, step.PeakMemoryBytes), max(all.PeakDiskBytes, step.PeakDiskBytes)
	all.InputBytes, all.OutputBytes, all.CPU = max(all.InputBytes, step.InputBytes), max(all.OutputBytes, step.OutputBytes), all.CPU+max(0, step.CPU)
	if s.Kind == payload.StepExecutor {
		all.OutOfMemory = result.OutOfMemory
	}
}

// dropPhase forgets a step that seemed to run, and did nothing.
func (r *taskRecord) dropPhase() {
	if r.openPhase() != nil {
		r.Phases = r.Phases[:len(r.Phases)-1]
	}
}

// jobStopped hears that a Job's Pod will not take its remaining steps.
func (r *taskRecord) jobStopped(ctx workflow.Context, left []payload.Step, seen payload.Observation) {
	r.nodeFailed = r.nodeFailed || seen.NodeFailed
	if phase := r.openPhase(); phase != nil {
		phase.End, phase.Interrupted = workflow.Now(ctx), true
	}
	if _, found := phaseOf(left[0]); !found || r.stagingFailed || seen.Void() && seen.Moved == "" {
		return // No command has run in it.
	}
	r.restarts++
	r.cutShort = r.cutShort || slices.ContainsFunc(left, func(s payload.Step) bool { return s.Kind == payload.StepExecutor })
	if seen.Lost != "" || seen.Moved != "" {
		r.running = nil
	}
}
