// Package volume holds the workflows of ZFS volumes and snapshots, and the steps of them that a task runs itself.
package volume

import (
	"cmp"
	"context"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/activities/host"
	volumes "github.com/stowage-dev/stowage/activities/volume"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// These are nil. Their methods serve only to name activities, with types.
var (
	volumePool *volumes.Activities
	agent      *host.Activities
)

// Operation runs the steps of one change to a volume or a snapshot. Its users
// may never look at Temporal, so it also shows each wait on a Kubernetes object.
type Operation struct {
	*durable.Waiter
	// shown is the object, and what was last shown on it.
	shown payload.Stall
}

func startOperation(ctx workflow.Context) (*Operation, error) {
	j, err := durable.NewJournal(ctx)
	return &Operation{Waiter: &durable.Waiter{Journal: j}}, err
}

// undoing returns an operation that never gives up. Its context must be disconnected.
func undoing(j *durable.Journal) *Operation {
	return &Operation{Waiter: &durable.Waiter{Journal: j, Undoing: true}}
}

// Shown returns the wait that was last shown on the operation's object, or "".
func (o *Operation) Shown() string { return o.shown.Message }

// about names the object on which later steps show their waits.
func (o *Operation) about(kind payload.SubjectKind, ref v1alpha1.Ref) {
	o.shown = payload.Stall{Kind: kind, Ref: ref}
}

// show is best effort: the journal says the same.
func (o *Operation) show(ctx workflow.Context, message string, failed bool) {
	message = clip.To(message, durable.MaxMessageBytes)
	if o.shown.Kind == "" || message == o.shown.Message || ctx.Err() != nil {
		return
	}
	stall := payload.Stall{Kind: o.shown.Kind, Ref: o.shown.Ref, Message: message, Failed: failed}
	if durable.Do(durable.InCluster(ctx, "show the operation's state"), volumePool.ShowStall, stall) == nil {
		o.shown = stall
	}
}

// site is where a step runs.
type site struct {
	// owner is empty for the cluster pool.
	owner   string
	summary string
	// missed is set once the owner's agent has failed to take the step.
	missed bool
}

func onCluster(summary string) site     { return site{summary: summary} }
func onHost(owner, summary string) site { return site{owner: owner, summary: summary} }

func (s site) context(ctx workflow.Context) workflow.Context {
	if s.owner == "" {
		return durable.InCluster(ctx, "%s", s.summary)
	}
	options := workflow.GetActivityOptions(durable.OnQueue(ctx, api.StorageQueue(s.owner), s.summary))
	// An agent takes all the work that it is offered, so its absence shows soon.
	// After that the step stays queued, for the agent to find when it returns.
	options.ScheduleToStartTimeout = 15 * time.Second
	if s.missed {
		options.ScheduleToStartTimeout = time.Hour
	}
	options.HeartbeatTimeout = 45 * time.Second
	options.StartToCloseTimeout = time.Hour
	return workflow.WithActivityOptions(ctx, options)
}

// perform runs a step through every wait.
func (o *Operation) perform(ctx workflow.Context, at site, try func(workflow.Context) error) error {
	return o.Retry(ctx, func() error {
		err := try(at.context(ctx))
		switch {
		case durable.NotTaken(err) && at.owner != "":
			at.missed = true
			err = api.Waitf(api.CauseOther, "the storage owner %s seems to be offline: its agent has not taken the work", at.owner)
		case durable.IsPermanent(err) && o.Undoing:
			err = api.Waitf(api.CauseOther, "%v", durable.Unwrap(err))
		}
		switch wait := durable.WaitOf(err); {
		case wait != nil:
			o.show(ctx, wait.Message, false)
		case err != nil:
			o.show(ctx, durable.Unwrap(err).Error(), true)
		default:
			o.show(ctx, "", false)
		}
		return err
	})
}

// obtain performs an activity that has a result.
func obtain[In, Out any](ctx workflow.Context, o *Operation, at site, activity func(context.Context, In) (Out, error), in In) (out Out, err error) {
	err = o.perform(ctx, at, func(ctx workflow.Context) (err error) {
		out, err = durable.Call(ctx, activity, in)
		return err
	})
	return out, err
}

// effect performs an activity that has no result.
func effect[In any](ctx workflow.Context, o *Operation, at site, activity func(context.Context, In) error, in In) error {
	return o.perform(ctx, at, func(ctx workflow.Context) error { return durable.Do(ctx, activity, in) })
}

// makerOf returns the proof that a record came from this workflow's request.
func makerOf(ctx workflow.Context, given string) string {
	info := workflow.GetInfo(ctx)
	return cmp.Or(given, info.FirstRunID, info.WorkflowExecution.RunID)
}

// ListVolumes returns a page of volumes, so that a client needs no access to Kubernetes.
func ListVolumes(ctx workflow.Context, query api.RecordQuery) (*v1alpha1.VolumeList, error) {
	return durable.Call(durable.InCluster(ctx, "read the volumes"), volumePool.ListVolumes, query)
}

// ListSnapshots returns a page of snapshots.
func ListSnapshots(ctx workflow.Context, query api.RecordQuery) (*v1alpha1.SnapshotList, error) {
	return durable.Call(durable.InCluster(ctx, "read the snapshots"), volumePool.ListSnapshots, query)
}
