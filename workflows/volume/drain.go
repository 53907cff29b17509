package volume

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// Drain gives each of an owner's volumes a move, and ends once the owner has nothing left. If its
// StorageNode no longer asks for that, it cancels those moves. Like any driver, it keeps nothing that the cluster lacks.
func Drain(ctx workflow.Context, owner v1alpha1.Ref) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	waiter := durable.Waiter{Journal: j}
	return durable.Reconcile(ctx, owner, func() (atRest bool, _ error) {
		err := advanceDrain(ctx, owner.Name)
		if wait := durable.WaitOf(err); wait != nil && ctx.Err() == nil {
			return false, waiter.Pause(ctx, wait, durable.Attended)
		}
		return true, durable.Unwrap(err)
	})
}

// advanceDrain returns a wait while anything is left.
func advanceDrain(ctx workflow.Context, owner string) error {
	drain, err := durable.Call(durable.InCluster(ctx, "create and delete the moves"), cluster.AdvanceDrain, owner)
	if err != nil {
		return err
	}
	if drain.Wanted && len(drain.Left) == 0 {
		drain.Left = retainedOn(ctx, owner)
	}
	if err := durable.Do(durable.InCluster(ctx, "show what is left"), cluster.ShowDrain, drain); err != nil || len(drain.Left) == 0 {
		return err
	}
	return api.Waitf(api.CauseOther, "%s", strings.Join(drain.Left, "; "))
}

// retainedOn describes an owner's datasets that have no record, and so cannot be moved.
func retainedOn(ctx workflow.Context, owner string) []string {
	found, err := durable.Call(hostContext(ctx, owner, string(payload.FindDataset), 0), agent.FindDatasets, payload.DatasetQuery{})
	switch {
	case err != nil:
		return []string{"its agent has not said whether it has retained datasets: " + durable.Unwrap(err).Error()}
	case len(found.Items) > 0:
		return []string{fmt.Sprintf(`it has retained datasets, such as %s; adopt or delete each that "stowage volume retained" lists`, found.Items[0].Dataset)}
	}
	return found.Unsearched
}

// DrainOwner asks for an owner's drain to begin or to stop, and waits for that. If it is canceled, the drain stops.
func DrainOwner(ctx workflow.Context, request api.DrainRequest) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	err = askForDrain(ctx, j, request)
	if ctx.Err() != nil && !request.Stop {
		undoing, _ := workflow.NewDisconnectedContext(ctx)
		// It fails only if the StorageNode has gone, or somebody has asked for a drain again.
		_ = askForDrain(undoing, j, api.DrainRequest{Owner: request.Owner, Stop: true})
	}
	durable.DropWakes(ctx)
	return err
}

func askForDrain(ctx workflow.Context, j *durable.Journal, request api.DrainRequest) error {
	waiter := durable.Waiter{Journal: j, Pace: durable.Attended}
	if err := waiter.Retry(ctx, func() error {
		return durable.Do(durable.InCluster(ctx, "set spec.drain"), cluster.AskForDrain, request)
	}); err != nil {
		return err
	}
	return waiter.Retry(ctx, func() error {
		return durable.Do(durable.InCluster(ctx, "wait for the drain's driver"), cluster.AwaitDrain, request)
	})
}
