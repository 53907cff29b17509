// Package volumeset holds the workflow that keeps a VolumeSet, and the requests of its clients.
package volumeset

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	sets "github.com/stowage-dev/stowage/activities/volumeset"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// setPool is nil, and serves only to name activities.
var setPool *sets.Activities

// VolumeSet brings a set to rest, and ends. Informers start it again, or wake
// it, when there is news. Its ID makes it the only writer of its set, however
// many workers watch. All that it knows is in the cluster, so a run can be
// continued as new, or terminated, between any two steps.
func VolumeSet(ctx workflow.Context, ref api.SetRef) error {
	j, err := durable.NewJournal(ctx)
	if err != nil {
		return err
	}
	s := &setKeeper{ref: ref, waiter: durable.Waiter{Journal: j}}
	// Registered first: an earlier run may have retired the StatefulSet.
	s.saga.Undo(s.restoreStatefulSet)
	err = durable.Reconcile(ctx, ref, func() (bool, error) { return s.round(ctx) })
	if ctx.Err() != nil {
		s.saga.Unwind(ctx)
		// The set's next change, or the next resync, answers these.
		durable.DropWakes(ctx)
		return ctx.Err()
	}
	return err
}

type setKeeper struct {
	ref    api.SetRef
	waiter durable.Waiter
	saga   durable.Saga
	// taken names the steps of the plan before that succeeded.
	taken []string
}

// round converges once, and then waits for whatever is still missing.
func (s *setKeeper) round(ctx workflow.Context) (atRest bool, err error) {
	switch plan, err := s.converge(ctx); {
	case ctx.Err() != nil, durable.IsPermanent(err):
		return false, durable.Unwrap(err)
	case err != nil:
		return false, s.waiter.Pause(ctx, durable.WaitOf(err), durable.Unwatched)
	case plan == nil:
		s.waiter.Done(ctx)
		return false, nil
	case plan.Unwatched || len(plan.Steps) > 0:
		return false, s.waiter.Pause(ctx, api.Waitf(api.CauseOther, "%s", plan.Waiting), durable.Unwatched)
	case plan.Waiting != "":
		return false, s.waiter.Pause(ctx, api.Waitf(api.CauseOther, "%s", plan.Waiting), durable.Watched)
	}
	return true, nil
}

// converge makes one plan and carries it out. It returns nil if that moved the
// set on, and otherwise reports the status and returns the plan.
func (s *setKeeper) converge(ctx workflow.Context) (*payload.SetPlan, error) {
	plan, err := s.plan(ctx)
	if err != nil || s.carryOut(ctx, &plan) {
		return nil, err
	}
	if plan.Status == nil {
		return &plan, nil
	}
	return &plan, durable.Do(durable.InCluster(ctx, "report the status"), setPool.ReportSet, payload.SetReport{Set: plan.Set, Status: *plan.Status})
}

func (s *setKeeper) plan(ctx workflow.Context) (payload.SetPlan, error) {
	return durable.Call(durable.InCluster(ctx, "observe and plan"), setPool.PlanSet, s.ref)
}

// carryOut runs a plan's steps together, and notes in it those that fail. A
// step that was just taken and is needed again is no progress: something undoes
// it, and to go on at once would spin.
func (s *setKeeper) carryOut(ctx workflow.Context, plan *payload.SetPlan) (progress bool) {
	outcomes := make([]workflow.Future, len(plan.Steps))
	for i, planned := range plan.Steps {
		outcomes[i] = workflow.ExecuteActivity(durable.InCluster(ctx, "%s", planned), setPool.ChangeSet, payload.SetChange{Set: plan.Set, Step: planned})
	}
	var taken []string
	for i, planned := range plan.Steps {
		if err := outcomes[i].Get(ctx, nil); err != nil {
			setplan.Refuse(plan, planned, durable.Unwrap(err).Error())
			continue
		}
		name := planned.String()
		if taken = append(taken, name); !slices.Contains(s.taken, name) {
			s.waiter.Journal.Note(ctx, "%s", name)
			progress = true
		}
	}
	s.taken = taken
	return progress
}

// restoreStatefulSet undoes a retirement, which leaves Pods that nothing would
// replace. No other step needs an undo: each leaves a set that works.
func (s *setKeeper) restoreStatefulSet(ctx workflow.Context) {
	durable.RetryForever(ctx, s.waiter.Journal, func() error {
		plan, err := s.plan(ctx)
		if err != nil || !plan.Untended {
			return err
		}
		s.carryOut(ctx, &plan)
		return api.Waitf(api.CauseOther, "the Pods have no StatefulSet yet: %s", plan.Waiting)
	})
}
