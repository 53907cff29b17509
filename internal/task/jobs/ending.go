package jobs

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// exitPanic is the exit code of a Go program that crashes.
const exitPanic = 2

// ending is all that is known about a container that has ended.
type ending struct {
	step payload.Step
	// container is the step's, or one that failed before the step could run.
	container  string
	state      *corev1.ContainerStateTerminated
	disruption string
	log        protocol.Log
	logErr     error
}

// judge says what an ending means. A step that finished counts even if its Pod
// was evicted afterwards, and one that did not is never given an exit code.
func (e ending) judge() payload.Observation {
	report := e.log.Report
	finished := report != nil && !report.Interrupted
	switch {
	case cutOff(e.state):
		return restarted(e.container)
	// The step program never exits with zero when it is interrupted.
	case !finished && e.disruption != "" && (e.state.ExitCode != 0 || report != nil):
		return payload.Observation{Lost: e.disruption}
	case report != nil && report.Interrupted:
		return payload.Observation{Lost: fmt.Sprintf("the container %s was told to stop", e.container)}
	case finished && report.NoCache != "" && e.step.Kind == payload.StepStage:
		return payload.Observation{NoCache: report.NoCache}
	case plan.IsProbe(e.container) && finished && report.Remount:
		return payload.Observation{Remounts: []payload.Remount{{Probe: e.container, Points: report.Mounts, Unmounted: report.Unmounted}}}
	case e.container != e.step.Container && finished:
		return payload.Observation{Failure: report.Error}
	case e.container != e.step.Container:
		return payload.Observation{Failure: e.crash()}
	case finished:
		return payload.Observation{Results: []payload.StepResult{e.reported(report)}}
	case e.state.Reason == "ContainerStatusUnknown":
		return payload.Observation{Lost: fmt.Sprintf("the node lost the container %s", e.container)}
	case e.step.Kind == payload.StepUpload && e.state.ExitCode == protocol.ExitKilled && !e.outOfMemory():
		return payload.Observation{Lost: fmt.Sprintf("the container %s was killed", e.container)}
	}
	return payload.Observation{Results: []payload.StepResult{e.unreported()}}
}

// cutOff reports whether the runtime found a container dead, as after a power
// cut. Its exit code is then made up.
func cutOff(state *corev1.ContainerStateTerminated) bool {
	return state != nil && state.Reason == "Unknown"
}

func restarted(container string) payload.Observation {
	return payload.Observation{Lost: "the node restarted under the container " + container, NodeFailed: true}
}

func (e ending) outOfMemory() bool { return e.state.Reason == "OOMKilled" && e.state.ExitCode != 0 }

// resultOf is what a report says of its step.
func resultOf(report *protocol.Report) payload.StepResult {
	result := payload.StepResult{
		ExecutorResult: api.ExecutorResult{
			ExitCode: report.ExitCode, StartTime: report.StartTime, EndTime: report.EndTime, Stdout: report.Stdout, Stderr: report.Stderr,
			Container: api.Container{Pod: report.Pod}, Logged: (*api.Offsets)(report.Logged),
		},
		Inputs:       report.Inputs,
		Architecture: report.Architecture,
		Unconfirmed:  report.Unconfirmed,
		Cache:        report.Cache,
		Entries:      report.Entries,
		Skipped:      report.Skipped,
		Resumable:    report.Resumable,
		Deferred:     report.Deferred,
		Uncopied:     report.Uncopied,
		HeldBack:     report.HeldBack,
		Untidy:       report.Untidy,
		LogsSaved:    report.LogsSaved,
		Usage:        report.Usage,
		Error:        report.Error,
		OutOfMemory:  report.OutOfMemory,
		TimedOut:     report.TimedOut,
		Notes:        report.Notes,
		Outputs:      report.Outputs,
	}
	for _, recorded := range report.Executors {
		recorded.Executors = nil
		result.Executors = append(result.Executors, resultOf(&recorded))
	}
	return result
}

// reported takes the exit code from the runtime, which a command cannot forge.
func (e ending) reported(report *protocol.Report) payload.StepResult {
	result := resultOf(report)
	result.ExitCode, result.OutOfMemory = e.state.ExitCode, result.OutOfMemory || e.outOfMemory()
	// The step program may be unable to read its cgroup, where the runtime can.
	if e.step.Kind == payload.StepExecutor && e.state.Reason == "OOMKilled" && !report.Skipped {
		result.ExitCode, result.OutOfMemory = protocol.ExitKilled, true
	}
	if e.step.Kind != payload.StepExecutor && e.state.ExitCode != 0 && result.Error == "" && !result.Deferred {
		result.Error = e.crash()
	}
	return result
}

// unreported serves when the step was killed along with its command, could not
// start, or its log is out of reach.
func (e ending) unreported() payload.StepResult {
	result := payload.StepResult{
		ExecutorResult: api.ExecutorResult{
			ExitCode: e.state.ExitCode, StartTime: e.state.StartedAt.Time, EndTime: e.state.FinishedAt.Time, Stdout: e.log.Stdout, Stderr: e.log.Stderr,
		},
		OutOfMemory: e.outOfMemory(),
		// Nothing shows otherwise.
		HeldBack: e.step.Kind == payload.StepUpload,
		Untidy:   e.step.Kind == payload.StepUpload && e.state.ExitCode != 0,
	}
	if e.logErr != nil {
		result.Notes = []string{fmt.Sprintf("its report is missing: %v", e.logErr)}
	} else if e.state.ExitCode == 0 {
		result.Notes = []string{"its report is missing from its container's log, which the node may have rotated"}
	}
	panicked := e.state.ExitCode == exitPanic && strings.Contains(e.log.Other, ".go:")
	printed := e.log.Stdout.End()+e.log.Stderr.End() > 0
	commandFailed := e.step.Kind == payload.StepExecutor && !neverRan(e.state) && (e.log.Other == "" || e.state.ExitCode == protocol.ExitKilled || printed && !panicked)
	if e.state.ExitCode != 0 && !commandFailed {
		result.Error = e.crash()
	}
	return result
}

// succeededUnseen serves for a Pod that succeeded and was deleted before it was read.
func succeededUnseen(steps []payload.Step) payload.Observation {
	results := make([]payload.StepResult, len(steps))
	results[0].Notes = []string{"the Pod succeeded, but was deleted before its output and its list of uploads were read"}
	results[len(steps)-1].HeldBack = steps[len(steps)-1].Kind == payload.StepUpload
	return payload.Observation{Results: results}
}

func (e ending) crash() string {
	if e.outOfMemory() {
		return fmt.Sprintf("the container %s ran out of memory (OOMKilled)", e.container)
	}
	return fmt.Sprintf("the container %s ended with exit code %d: %s",
		e.container, e.state.ExitCode, strings.TrimSpace(cmp.Or(e.state.Message, e.log.Other, e.state.Reason)))
}
