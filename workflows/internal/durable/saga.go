package durable

import (
	"slices"

	"go.temporal.io/sdk/workflow"
)

// Saga holds the undo of each step that may have happened. Register an undo
// before its step: a step that timed out may still have had its effect.
type Saga struct{ undos []func(workflow.Context) }

// Undo registers an undo. It returns no error because it must not give up.
func (s *Saga) Undo(undo func(workflow.Context)) { s.undos = append(s.undos, undo) }

// Unwind runs the undos, last first, out of reach of cancellation.
func (s *Saga) Unwind(ctx workflow.Context) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	for _, undo := range slices.Backward(s.undos) {
		undo(ctx)
	}
}
