package volume

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/clip"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// operation holds the arguments of a list of steps, and what each step learns for the next.
type operation struct {
	payload.VolumeOperation
	// record is emptied by a step that finds nothing to do. The steps after it are skipped.
	record payload.Located
	// queueTime, if set, is how long a step waits for the storage owner's agent to take it.
	queueTime time.Duration
	// offline says that the agent did not take the last step.
	offline bool

	volumeRequest   api.VolumeRequest
	snapshotRequest api.SnapshotRequest
	backupRequest   api.BackupRequest
	moveRequest     api.MoveRequest
	strict          bool
	compression     string

	found    payload.Import
	retained api.RetainedDataset
	loss     api.RollbackLoss
	volume   *v1alpha1.Volume
	snapshot *v1alpha1.Snapshot
	backup   *v1alpha1.Backup
}

func newOperation(record v1alpha1.Ref, planned payload.VolumeOperation) *operation {
	o := &operation{VolumeOperation: planned, record: payload.Located{Ref: record}}
	if planned.Request != nil {
		o.record.Ref, o.volumeRequest = planned.Request.Ref, *planned.Request
	}
	return o
}

// try takes one step, with only Temporal's own retries. A step that fails changes nothing that o has learned.
func (o *operation) try(ctx workflow.Context, step payload.VolumeStep) error {
	if o.record.Ref.Name == "" {
		return nil
	}
	learned, onHost, owner := *o, slices.Contains(hostSteps, step), o.record.Owner
	if slices.Contains(targetSteps, step) {
		owner = o.Target
	}
	var err error
	switch {
	case step == payload.FindDataset:
		err = learned.findDataset(ctx)
	case !onHost:
		err = learned.inCluster(durable.InCluster(ctx, "%s", step), step)
	case owner != "": // With no owner it was never placed.
		err = learned.onHost(hostContext(ctx, owner, string(step), o.queueTime), step)
	}
	if err == nil {
		*o = learned
	}
	if o.offline = onHost && durable.NotTaken(err); o.offline {
		return api.Waitf(api.CauseOther, "the storage owner %s seems to be offline: its agent has not taken the work", owner)
	}
	if o.Deletes && durable.IsPermanent(err) {
		return api.Waitf(api.CauseOther, "%v", durable.Unwrap(err))
	}
	return err
}

// finish takes steps in turn, each through every wait. report, if not nil, is told the outcome of each try.
func (o *operation) finish(ctx workflow.Context, w *durable.Waiter, report func(error), steps ...payload.VolumeStep) error {
	for _, step := range steps {
		if err := w.Retry(ctx, func() error {
			err := o.try(ctx, step)
			// The next try stays queued, for the agent to find when it returns.
			if o.queueTime = 0; o.offline {
				o.queueTime = time.Hour
			}
			if report != nil {
				report(err)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// finishRegardless is finish for an undo or a deletion, which neither a cancellation nor a refusal ends.
func (o *operation) finishRegardless(ctx workflow.Context, j *durable.Journal, steps ...payload.VolumeStep) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	o.Deletes = true
	// With no deadline, no cancellation and no permanent error, it cannot fail.
	_ = o.finish(ctx, &durable.Waiter{Journal: j, Undoing: true, Pace: durable.Attended}, nil, steps...)
}

// hostContext returns the context for an activity of a storage owner's agent.
func hostContext(ctx workflow.Context, owner, summary string, queueTime time.Duration) workflow.Context {
	options := workflow.GetActivityOptions(durable.OnQueue(ctx, api.StorageQueue(owner), summary))
	// An agent takes all the work that it is offered, so its absence shows soon.
	options.ScheduleToStartTimeout = cmp.Or(queueTime, 15*time.Second)
	options.HeartbeatTimeout, options.StartToCloseTimeout = 45*time.Second, time.Hour
	return workflow.WithActivityOptions(ctx, options)
}

// stallOf returns what to show on an object after a step that ended in err, which may be nil.
func stallOf(kind payload.SubjectKind, subject v1alpha1.Ref, err error) payload.Stall {
	stall := payload.Stall{Kind: kind, Ref: subject}
	if wait := durable.WaitOf(err); wait != nil {
		stall.Message = wait.Message
	} else if err != nil {
		stall.Message, stall.Failed, stall.Reason = durable.Unwrap(err).Error(), true, api.ReasonOf(err)
	}
	stall.Message = clip.To(stall.Message, durable.MaxMessageBytes)
	return stall
}

// show puts a stall on its object, for users who never look at Temporal. It reports whether that worked.
func show(ctx workflow.Context, stall payload.Stall) bool {
	return ctx.Err() == nil && durable.Do(durable.InCluster(ctx, "show the operation's state"), cluster.ShowStall, stall) == nil
}
