package workers

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"k8s.io/client-go/util/workqueue"

	volumes "github.com/stowage-dev/stowage/activities/volume"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/apply"
	"github.com/stowage-dev/stowage/internal/volume/keys"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

const (
	// A step may write several objects in quick succession, and should cost one wake.
	driverWakeDelay = 50 * time.Millisecond
	// A record that still has work due is looked at again, ever less often.
	firstRecheck, lastRecheck = 5 * time.Second, 5 * time.Minute
)

// volumes returns the activities for ZFS volumes and, if those are turned on,
// wakes their drivers until ctx ends. Turned off, it asks nothing of Kubernetes.
func (p *Process) volumes(ctx context.Context, custom *records.Client) *volumes.Activities {
	cluster := &apply.Cluster{
		Kubernetes: p.Kubernetes, Records: custom, Installation: p.Installation, Describe: p.describe,
		Keys: p.keys(), TaskStatus: p.taskStatus,
	}
	enabled := p.Config.Current().Volumes.Enabled
	if enabled {
		cluster.Watch(ctx,
			p.wakeDrivers(ctx, api.WorkflowVolume, api.VolumeDriverID, func(ref v1alpha1.Ref) payload.VolumePlan { return cluster.CachedVolume(ref).Plan() }),
			p.wakeDrivers(ctx, api.WorkflowSnapshot, api.SnapshotDriverID, func(ref v1alpha1.Ref) payload.VolumePlan { return cluster.CachedSnapshot(ref).Plan() }))
		cluster.WatchBackups(ctx,
			p.wakeDrivers(ctx, api.WorkflowBackup, api.BackupDriverID, func(ref v1alpha1.Ref) payload.VolumePlan { return cluster.CachedBackup(ref).Plan() }))
		cluster.WatchMoves(ctx,
			p.wakeDrivers(ctx, api.WorkflowVolumeMove, api.MoveDriverID, func(ref v1alpha1.Ref) payload.VolumePlan { return cluster.CachedMove(ref).Plan() }),
			p.wakeDrivers(ctx, api.WorkflowDrain, api.DrainDriverID, cluster.CachedDrain))
		p.followSchedules(ctx, cluster)
		p.watchOwners(ctx, custom)
		p.publishCapacity(ctx, cluster)
	}
	p.Metrics.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { reportBackups(cluster, enabled, metrics) }))
	return &volumes.Activities{Cluster: cluster, Enabled: enabled}
}

func (p *Process) keys() keys.Store {
	current := p.Config.Current()
	return keys.Store{
		SecretsGetter: p.Kubernetes.CoreV1(), Namespace: cmp.Or(current.Volumes.KeyNamespace, current.Namespace),
		Former: strings.Fields(strings.ReplaceAll(current.Volumes.FormerKeyNamespaces, ",", " ")),
	}
}

// wakeDrivers returns the function to call when a record has news. If the cached plan has
// work, that starts or wakes the record's driver, and goes on doing so for as long as it has.
// That replaces a driver that failed or was terminated. Every replica does the same.
func (p *Process) wakeDrivers(ctx context.Context, workflow string, idOf func(v1alpha1.Ref) string, cached func(v1alpha1.Ref) payload.VolumePlan) func(v1alpha1.Ref) {
	rechecks := workqueue.NewTypedItemExponentialFailureRateLimiter[v1alpha1.Ref](firstRecheck, lastRecheck)
	add := startQueue(ctx, p, workflow, func(ctx context.Context, record v1alpha1.Ref) (time.Duration, error) {
		next, wasDue := cached(record), rechecks.NumRequeues(record) > 0
		switch {
		case len(next.Operations) == 0 && !wasDue:
			return 0, nil
		// The driver may still be waiting for what is no longer wanted.
		case len(next.Operations) == 0:
			if err := p.Temporal.SignalWorkflow(ctx, idOf(record), "", api.SignalWake, nil); err != nil && !notFound(err) {
				return 0, err
			}
			rechecks.Forget(record)
			return 0, nil
		// The record's maker is most likely at work on it, and then the driver would have nothing to do.
		case next.DependsOnMaker && !wasDue:
			return rechecks.When(record), nil
		}
		options := client.StartWorkflowOptions{TaskQueue: api.PoolControl.Queue()}
		_, err := p.Temporal.SignalWithStartWorkflow(ctx, idOf(record), api.SignalWake, nil, options, workflow, record)
		return rechecks.When(record), err
	})
	return func(record v1alpha1.Ref) {
		// News starts the rechecks over, but the record stays known as one that was due.
		if rechecks.NumRequeues(record) > 1 {
			rechecks.Forget(record)
			rechecks.When(record)
		}
		add(record, driverWakeDelay)
	}
}

// describe says how a workflow stands. A run ID that is not one names no run.
func (p *Process) describe(ctx context.Context, workflowID, runID string) (plan.Run, error) {
	described, err := p.Temporal.DescribeWorkflowExecution(ctx, workflowID, runID)
	if _, malformed := errors.AsType[*serviceerror.InvalidArgument](err); malformed || notFound(err) {
		return plan.RunUnknown, nil
	} else if err != nil {
		return plan.RunUnknown, err
	}
	switch described.GetWorkflowExecutionInfo().GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_RUNNING, enums.WORKFLOW_EXECUTION_STATUS_PAUSED:
		return plan.RunOpen, nil
	case enums.WORKFLOW_EXECUTION_STATUS_FAILED, enums.WORKFLOW_EXECUTION_STATUS_CANCELED:
		return plan.RunUndone, nil
	default:
		return plan.RunEnded, nil
	}
}

func (p *Process) taskStatus(ctx context.Context, task api.TaskID) (status api.Status, _ error) {
	answer, err := p.Temporal.QueryWorkflow(ctx, string(task), "", api.QueryStatus)
	if err != nil {
		return status, err
	}
	err = answer.Get(&status)
	return status, err
}
