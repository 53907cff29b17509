// Package volume holds the workflows of ZFS volumes and snapshots. Each record has
// one driver, which does all the work for it. A client's request only edits the
// record and waits. A task takes the same steps itself, for its own datasets.
package volume

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
	"github.com/stowage-dev/stowage/workflows/metric"
)

// Volume brings a volume to rest, and ends: it observes, plans, and applies the plan
// until that is empty. The cluster pool starts it again, or wakes it, when there is
// news. All that it knows is in the cluster, so a run can end between any two steps.
func Volume(ctx workflow.Context, ref v1alpha1.Ref) error {
	return drive(ctx, payload.SubjectVolume, ref, cluster.PlanVolume)
}

// Snapshot is Volume for a snapshot.
func Snapshot(ctx workflow.Context, ref v1alpha1.Ref) error {
	return drive(ctx, payload.SubjectSnapshot, ref, cluster.PlanSnapshot)
}

type driver struct {
	ref    v1alpha1.Ref
	waiter durable.Waiter
	// last is what came of the plan before.
	last round
	// provisions counts the records that this run has made for a claim.
	provisions int
}

// round is what came of one plan.
type round struct {
	done []attempt
	// stalled holds the objects on which an operation did not finish.
	stalled []v1alpha1.Ref
	// wait is the first thing that held an operation up.
	wait *api.Wait
	// offline says that the storage owner's agent did not take a step.
	offline bool
}

// attempt is an operation on an object.
type attempt struct {
	name    string
	subject v1alpha1.Ref
}

func drive(ctx workflow.Context, kind payload.SubjectKind, ref v1alpha1.Ref, planner func(context.Context, v1alpha1.Ref) (payload.VolumePlan, error)) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	d := &driver{ref: ref, waiter: durable.Waiter{Journal: j}}
	return durable.Reconcile(ctx, ref, func() (atRest bool, err error) {
		plan, err := durable.Call(durable.InCluster(ctx, "observe and plan"), planner, ref)
		if err != nil {
			// Even a refusal shows as a wait, since a failure would undo the record's creation.
			show(ctx, stallOf(kind, ref, api.Waitf(api.CauseOther, "%v", durable.Unwrap(err))))
		}
		if wait := durable.WaitOf(err); wait != nil && ctx.Err() == nil {
			return false, d.waiter.Pause(ctx, wait, durable.Unwatched)
		}
		if err != nil || len(plan.Operations) == 0 {
			d.last = round{}
			return true, durable.Unwrap(err)
		}
		return false, d.apply(ctx, plan)
	})
}

// apply tries each operation of a plan, and then pauses unless one has moved the record on.
// One that was just done and is needed again is no progress, and to go on at once would spin.
func (d *driver) apply(ctx workflow.Context, plan payload.VolumePlan) error {
	var now round
	progress := false
	d.waiter.Undoing = false
	for _, planned := range plan.Operations {
		o := newOperation(d.ref, planned)
		if plan.Record.Ref.UID != "" && planned.Request == nil {
			o.record = plan.Record
		}
		err := d.run(ctx, o)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			d.stall(ctx, &now, o, err, plan.Generation)
			continue
		}
		done := attempt{o.Name, o.Subject}
		now.done, progress = append(now.done, done), progress || !slices.Contains(d.last.done, done)
	}
	waited := len(d.last.stalled) > 0
	if d.last = now; progress {
		if d.waiter.Done(ctx); waited {
			wakeCreator(ctx)
		}
		return nil
	}
	if now.offline {
		return d.waiter.Pause(ctx, now.wait, durable.Attended)
	}
	return d.waiter.Pause(ctx, now.wait, durable.Unwatched)
}

// run tries an operation's steps in turn, and takes its undo if one is refused or canceled.
func (d *driver) run(ctx workflow.Context, o *operation) error {
	if d.last.offline {
		o.queueTime = time.Minute // Any longer, and the volume's other operations would wait too long.
	}
	if o.Deletes {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
	}
	// A claim whose volume keeps failing gets record after record. Each wakes this workflow, so no wake may end this pause.
	provision := slices.Contains(o.Steps, payload.RecordClaim)
	if provision && d.provisions > 0 {
		if err := durable.Sleep(ctx, time.Second<<min(d.provisions, 8), "wait before provisioning the claim again"); err != nil {
			return err
		}
	}
	for _, step := range o.Steps {
		if err := o.try(ctx, step); err != nil {
			if o.Undo != "" && (durable.IsPermanent(err) || ctx.Err() != nil) {
				o.finishRegardless(ctx, d.waiter.Journal, o.Undo)
			}
			return err
		}
	}
	if provision {
		d.provisions++
	}
	d.waiter.Journal.Note(ctx, "done: %s %s", o.Name, o.Subject.Name)
	return nil
}

// stall notes that an operation did not finish. Each object shows the first such that it asked for.
func (d *driver) stall(ctx workflow.Context, now *round, o *operation, err error, generation int64) {
	stall := stallOf(o.Kind, o.Subject, err)
	stall.Generation = generation
	if now.offline = now.offline || o.offline; now.wait == nil {
		now.wait = api.Waitf(api.CauseOther, "%s", stall.Message)
	}
	if o.Deletes {
		d.waiter.Undoing = true
		workflow.GetMetricsHandler(ctx).Counter(metric.UndoFailures).Inc(1)
	}
	if !slices.Contains(now.stalled, o.Subject) {
		now.stalled = append(now.stalled, o.Subject)
		show(ctx, stall)
	}
}

// wakeCreator ends the pause of the request that creates the driver's record, if there is one.
func wakeCreator(ctx workflow.Context) {
	id := workflow.GetInfo(ctx).WorkflowExecution.ID + "/create"
	_ = workflow.SignalExternalWorkflow(ctx, id, "", api.SignalWake, nil).Get(ctx, nil)
}
