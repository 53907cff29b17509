package starter

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/maypok86/otter/v2"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

const (
	cacheBytes = 64 << 20
	// entryOverhead is about what an event costs in memory beyond its wire size.
	entryOverhead = 1 << 10

	// endingSequence numbers the one log entry of a workflow that left no
	// status. It comes after whatever part of the real log a watcher has seen.
	endingSequence = math.MaxInt32
)

// history reads events of a task's history, which takes no worker and
// no replay. Events never change, so they are cached. They are decoded for each
// caller, so no two callers share a map or a slice.
type history struct {
	temporal client.Client
	cache    *otter.Cache[eventKey, *historypb.HistoryEvent]
	statuses *otter.Cache[run, savedStatus]
}

type eventKey struct {
	run  run
	kind eventKind
}

type eventKind int

const (
	startEvent eventKind = iota
	// closeEvent is waited for, if the workflow is still open.
	closeEvent
	// earlierStateEvent is the last to set the state before CANCELING did.
	earlierStateEvent
)

func newHistory(temporal client.Client) *history {
	return &history{temporal: temporal, statuses: newStatusCache(), cache: otter.Must(&otter.Options[eventKey, *historypb.HistoryEvent]{
		MaximumWeight: cacheBytes,
		Weigher: func(_ eventKey, event *historypb.HistoryEvent) uint32 {
			return uint32(event.Size() + entryOverhead)
		},
	})}
}

func (h *history) submission(ctx context.Context, r run) (api.Submission, error) {
	event, err := h.event(ctx, eventKey{r, startEvent})
	if err != nil {
		return api.Submission{}, err
	}
	var submission api.Submission
	input := event.GetWorkflowExecutionStartedEventAttributes().GetInput()
	if converter.GetDefaultDataConverter().FromPayloads(input, &submission) != nil {
		// Somebody else's workflow, whose type happens to have the same name.
		return api.Submission{}, ErrNotFound
	}
	return submission, nil
}

// finalStatus returns the status that a closed workflow ended with, or makes
// one for a workflow that left none.
func (h *history) finalStatus(ctx context.Context, task Summary) (api.Status, error) {
	event, err := h.event(ctx, eventKey{task.run, closeEvent})
	if err != nil {
		return api.Status{}, err
	}
	payloads, ending := outcome(event)
	var status api.Status
	if converter.GetDefaultDataConverter().FromPayloads(payloads, &status) == nil && status.State.Final() {
		return status, nil
	}
	status = api.Status{State: task.State, EndTime: event.GetEventTime().AsTime()}
	message := "the task's workflow " + ending
	status.Log = []api.LogEntry{{Sequence: endingSequence, Time: status.EndTime, Message: message}}
	if status.State == tes.SystemError || status.State == tes.ExecutorError {
		status.Reason = message
	}
	return status, nil
}

func leftNoStatus(status api.Status) bool {
	return len(status.Log) == 1 && status.Log[0].Sequence == endingSequence
}

// outcome returns where a close event would hold a status, and how to tell of
// the ending if it holds none.
func outcome(event *historypb.HistoryEvent) (payloads *common.Payloads, ending string) {
	switch event.GetEventType() {
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:
		return event.GetWorkflowExecutionCompletedEventAttributes().GetResult(), "ended without a status"
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED:
		return event.GetWorkflowExecutionCanceledEventAttributes().GetDetails(), "was canceled without a status"
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:
		failure := event.GetWorkflowExecutionFailedEventAttributes().GetFailure()
		return failure.GetApplicationFailureInfo().GetDetails(), fmt.Sprintf("failed: %.1000s", failure.GetMessage())
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED:
		if reason := event.GetWorkflowExecutionTerminatedEventAttributes().GetReason(); reason != "" {
			return nil, fmt.Sprintf("was terminated: %.1000s", reason)
		}
		return nil, "was terminated"
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_TIMED_OUT:
		return nil, "timed out"
	default:
		return nil, "ended without a status"
	}
}

func (h *history) stateBeforeCanceling(ctx context.Context, r run) (tes.State, error) {
	event, err := h.event(ctx, eventKey{r, earlierStateEvent})
	if err != nil {
		return "", err
	}
	return visibleState(stateSetBy(event), false), nil
}

func (h *history) event(ctx context.Context, key eventKey) (*historypb.HistoryEvent, error) {
	if event, ok := h.cache.GetIfPresent(key); ok {
		return event, nil
	}
	event, err := h.fetch(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("read the history: %w", classify(ctx, err))
	}
	h.cache.Set(key, event)
	return event, nil
}

// forget frees the memory of a history that will not be read again.
func (h *history) forget(r run) {
	h.cache.Invalidate(eventKey{r, startEvent})
	h.cache.Invalidate(eventKey{r, closeEvent})
	h.statuses.Invalidate(r)
}

func (h *history) fetch(ctx context.Context, key eventKey) (*historypb.HistoryEvent, error) {
	filter := enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT
	if key.kind == closeEvent {
		filter = enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT
	}
	events := h.temporal.GetWorkflowHistory(ctx, key.run.workflowID, key.run.runID, key.kind == closeEvent, filter)
	var earlier *historypb.HistoryEvent
	for events.HasNext() {
		event, err := events.Next()
		if err != nil || key.kind != earlierStateEvent {
			return event, err
		}
		if state := stateSetBy(event); state == tes.Canceling {
			return earlier, nil
		} else if state != "" || earlier == nil {
			earlier = event
		}
	}
	return nil, errors.New("an event is missing")
}

func stateSetBy(event *historypb.HistoryEvent) tes.State {
	return stateAttribute(event.GetUpsertWorkflowSearchAttributesEventAttributes().GetSearchAttributes())
}

// stateAttribute returns the state among search attributes, or "".
func stateAttribute(attributes *common.SearchAttributes) tes.State {
	var state tes.State
	if converter.GetDefaultDataConverter().FromPayload(attributes.GetIndexedFields()[api.AttributeState], &state) != nil {
		return ""
	}
	return state
}
