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
func Volume(ctx workflow.Context, ref v1alpha1.Ref) error { return drive(ctx, ref, cluster.PlanVolume) }

// Snapshot is Volume for a snapshot.
func Snapshot(ctx workflow.Context, ref v1alpha1.Ref) error {
	return drive(ctx, ref, cluster.PlanSnapshot)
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
	done    []attempt
	stalled []attempt
	// wait is the first thing that held an operation up.
	wait *api.Wait
	// offline says that the storage owner's agent did not take a step.
	offline bool
}

// attempt names an operation. If that stalled, it also holds what was shown.
type attempt struct {
	name string
	payload.Stall
}

func drive(ctx workflow.Context, ref v1alpha1.Ref, planner func(context.Context, v1alpha1.Ref) (payload.VolumePlan, error)) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	d := &driver{ref: ref, waiter: durable.Waiter{Journal: j}}
	return durable.Reconcile(ctx, ref, func() (atRest bool, err error) {
		plan, err := durable.Call(durable.InCluster(ctx, "observe and plan"), planner, ref)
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
		if plan.Record.Ref.UID != "" {
			o.record = plan.Record
		}
		err := d.run(ctx, o)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		tried := attempt{name: o.Name, Stall: stallOf(o.Kind, o.Subject, err)}
		if err == nil {
			now.done, progress = append(now.done, tried), progress || !slices.Contains(d.last.done, tried)
			continue
		}
		tried.Generation = plan.Generation
		d.stall(ctx, &now, o, tried)
	}
	if d.last = now; progress {
		d.waiter.Done(ctx)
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
		if err := workflow.Sleep(ctx, time.Second<<min(d.provisions, 8)); err != nil {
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
func (d *driver) stall(ctx workflow.Context, now *round, o *operation, tried attempt) {
	if now.offline = now.offline || o.offline; now.wait == nil {
		now.wait = api.Waitf(api.CauseOther, "%s", tried.Message)
	}
	if o.Deletes {
		d.waiter.Undoing = true
		workflow.GetMetricsHandler(ctx).Counter(metric.UndoFailures).Inc(1)
	}
	covered := slices.ContainsFunc(now.stalled, func(other attempt) bool { return other.Ref == tried.Ref })
	if !covered && (slices.Contains(d.last.stalled, tried) || show(ctx, tried.Stall)) {
		now.stalled = append(now.stalled, tried)
	}
}
