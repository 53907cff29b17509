package workers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
)

const (
	sweepTimeout  = 15 * time.Minute
	schedulePoll  = 3 * time.Second
	attributePoll = time.Second
	// attributeTimeout is many times the lifetime of Temporal's caches.
	attributeTimeout = 3 * time.Minute
)

// registerSearchAttributes adds the attributes that the namespace lacks. Where
// only an administrator may, as on Temporal Cloud, it says what to add.
func (p *Process) registerSearchAttributes(ctx context.Context) error {
	namespace := p.Config.Current().Temporal.Namespace
	missing := config.SearchAttributes()
	operator := p.Temporal.OperatorService()
	listed, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	maps.DeleteFunc(missing, func(name string, kind enums.IndexedValueType) bool { return listed.GetCustomAttributes()[name] == kind })
	if err == nil && len(missing) > 0 {
		_, err = operator.AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: missing})
	}
	_, raced := errors.AsType[*serviceerror.AlreadyExists](err)
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err)
	switch {
	case denied:
		p.Logger.WarnContext(ctx, "may not manage search attributes; the namespace must have these", "attributes", missing)
	case err != nil && !raced:
		return fmt.Errorf("register the search attributes %v: %w", missing, err)
	default: // Another process may have added them a moment ago.
		return p.awaitSearchAttributes(ctx)
	}
	return nil
}

// awaitSearchAttributes waits for Temporal's caches. Until they have new attributes, it refuses every task.
func (p *Process) awaitSearchAttributes(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(config.SearchAttributes()))
	request := &workflowservice.CountWorkflowExecutionsRequest{Query: strings.Join(names, " IS NULL AND ") + " IS NULL AND WorkflowId = 'none'"}
	var refusal error
	err := wait.PollUntilContextTimeout(ctx, attributePoll, attributeTimeout, true, func(context.Context) (bool, error) {
		_, refusal = p.Temporal.CountWorkflow(ctx, request)
		_, unknown := errors.AsType[*serviceerror.InvalidArgument](refusal)
		return !unknown, nil // Any other fault is for the pollers to meet.
	})
	if err != nil {
		return fmt.Errorf("wait for Temporal to take up the search attributes: %w", refusal)
	}
	return nil
}

// keepSweepScheduled creates the sweep's Schedule, and follows sweep.interval.
// Tasks do not wait for it: a Schedule answers slowly on a busy server.
func (p *Process) keepSweepScheduled(ctx context.Context) {
	var scheduled time.Duration
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		interval := p.Config.Current().Sweep.Interval
		if interval == scheduled {
			return
		}
		if err := p.scheduleSweep(ctx, interval); err == nil {
			scheduled = interval
		} else if ctx.Err() == nil {
			p.Logger.WarnContext(ctx, "cannot update the sweep's Schedule; trying again", "error", err)
		}
	}, schedulePoll)
}

// outlastSlowness repeats a step of the start for as long as it times out. A
// busy Temporal is no reason to exit, and each try has taken seconds already.
func (p *Process) outlastSlowness(ctx context.Context, step func(context.Context) error) error {
	for {
		err := step(ctx)
		_, slow := errors.AsType[*serviceerror.DeadlineExceeded](err)
		if ctx.Err() != nil || !slow && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		p.Logger.WarnContext(ctx, "Temporal is slow to answer; trying again", "error", err)
	}
}

func (p *Process) scheduleSweep(ctx context.Context, interval time.Duration) error {
	return p.ensureSchedule(ctx, client.ScheduleOptions{
		ID:   api.SweepSchedule,
		Spec: client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: interval}}},
		Action: &client.ScheduleWorkflowAction{
			ID:                       "sweep",
			Workflow:                 api.WorkflowSweep,
			Args:                     []any{api.SweepRequest{}},
			TaskQueue:                api.PoolControl.Queue(),
			WorkflowExecutionTimeout: sweepTimeout,
			StaticSummary:            "Collect what ended tasks left behind",
		},
	})
}

// ensureSchedule creates a Schedule that has one interval, or gives that interval to the one that exists.
func (p *Process) ensureSchedule(ctx context.Context, options client.ScheduleOptions) error {
	_, err := p.Temporal.ScheduleClient().Create(ctx, options)
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		// Only the interval is ours to change: an operator may have paused it.
		err = p.Temporal.ScheduleClient().GetHandle(ctx, options.ID).Update(ctx, client.ScheduleUpdateOptions{
			DoUpdate: func(current client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
				schedule := current.Description.Schedule
				if intervals := schedule.Spec.Intervals; len(intervals) == 1 && intervals[0].Every == options.Spec.Intervals[0].Every {
					return nil, temporal.ErrSkipScheduleUpdate
				}
				schedule.Spec = &options.Spec
				return &client.ScheduleUpdate{Schedule: &schedule}, nil
			},
		})
	}
	if err != nil {
		return fmt.Errorf("set up the Schedule %s: %w", options.ID, err)
	}
	return nil
}
