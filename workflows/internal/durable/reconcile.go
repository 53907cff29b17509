package durable

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
)

// historyLimit is where a run hands over to the next. It leaves room for an
// unwatched wait to slow down fully, since each run starts at the fastest pace.
const historyLimit = 2000

// Reconcile calls round until that fails, or finds its object at rest and no wake
// signal has come meanwhile. A long run continues as new, with subject as its argument.
func Reconcile[T any](ctx workflow.Context, subject T, round func() (atRest bool, err error)) error {
	// Each round begins with a look at the cluster, which answers the wakes before it.
	defer DropWakes(ctx)
	info := workflow.GetInfo(ctx)
	for info.GetCurrentHistoryLength() < historyLimit && !info.GetContinueAsNewSuggested() {
		DropWakes(ctx)
		atRest, err := round()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil || atRest && workflow.GetSignalChannel(ctx, api.SignalWake).Len() == 0 {
			return err
		}
	}
	return workflow.NewContinueAsNewError(ctx, info.WorkflowType.Name, subject)
}
