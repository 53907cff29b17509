package chaos

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// goesBackwards reports whether a state follows a later one, or a final state changes.
func goesBackwards(states []tes.State) bool {
	order := map[tes.State]int{tes.Queued: 0, tes.Initializing: 1, tes.Running: 2, tes.Canceling: 3}
	for i := 1; i < len(states); i++ {
		was, now := states[i-1], states[i]
		if was != now && (was.Final() || !now.Final() && order[now] < order[was]) {
			return true
		}
	}
	return false
}

// noteStates makes a finding of states that are out of order. The caller holds the task's lock.
func (k *task) noteStates(source string, states []tes.State) {
	if goesBackwards(states) {
		k.findings = append(k.findings, fmt.Sprintf("went backwards: %s, by %s, was %v", k, source, states))
	}
}

// pollStates asks for a task's state as a user would, until stop returns what it was told.
func (w *world) pollStates(ctx context.Context, k *task) (stop func() []tes.State) {
	ctx, cancel := context.WithCancel(ctx)
	told := make(chan []tes.State, 1)
	go func() {
		var states []tes.State
		for {
			if now, err := w.Client.Describe(ctx, k.id); err == nil && (len(states) == 0 || states[len(states)-1] != now.State) {
				states = append(states, now.State)
			}
			select {
			case <-ctx.Done():
				told <- states
				return
			case <-time.After(2 * time.Second):
			}
		}
	}()
	return func() []tes.State {
		cancel()
		return <-told
	}
}

// readHistory notes the states of a closed workflow, and what stopped it. Only
// the history shows whether a request that erred, or came late, took effect.
func (w *world) readHistory(ctx context.Context, k *task, last tes.State) error {
	var states []tes.State
	var canceled, terminated bool
	events := w.Temporal.GetWorkflowHistory(ctx, string(k.id), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		if err != nil {
			return err
		}
		canceled = canceled || event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED
		terminated = terminated || event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED
		if payload := event.GetUpsertWorkflowSearchAttributesEventAttributes().GetSearchAttributes().GetIndexedFields()[api.AttributeState]; payload != nil {
			var state tes.State
			if err := converter.GetDefaultDataConverter().FromPayload(payload, &state); err != nil {
				return err
			}
			states = append(states, state)
		}
	}
	k.update(func() {
		k.canceled, k.terminated = canceled, terminated
		k.noteStates("its history", append(states, last))
	})
	return nil
}
