package apply

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/volume/phase"
	"github.com/stowage-dev/stowage/internal/volume/plan"
)

// watchSeconds is how long one call follows a record. It fits in an activity's timeout.
const watchSeconds = 15

// errUnderWay is the wait for a driver that is at work, and has nothing to complain of.
var errUnderWay = &api.Wait{Cause: api.CauseOther}

// AwaitVolume returns a volume once its driver has reached a goal. Until then it returns what the driver says.
func (c *Cluster) AwaitVolume(ctx context.Context, goal payload.Goal) (*v1alpha1.Volume, error) {
	volume, err := await(ctx, c.Records.Volumes(goal.Record.Namespace), goal, func(volume *v1alpha1.Volume) bool {
		return plan.Created(volume) && !plan.Recompressed(volume) && volume.Status.Capacity.CmpInt64(goal.Bytes) >= 0
	})
	if err != nil || goal.Bytes == 0 {
		return volume, err
	}
	pv, err := c.persistentVolumeOf(ctx, volume)
	if pv != nil && pv.Spec.Capacity.Storage().CmpInt64(goal.Bytes) < 0 {
		return nil, stallOf(volume)
	}
	return volume, err
}

// AwaitSnapshot is AwaitVolume for a snapshot.
func (c *Cluster) AwaitSnapshot(ctx context.Context, goal payload.Goal) (*v1alpha1.Snapshot, error) {
	return await(ctx, c.Records.Snapshots(goal.Record.Namespace), goal, func(snapshot *v1alpha1.Snapshot) bool {
		return phase.Of(snapshot) == v1alpha1.ReasonAvailable
	})
}

type watchedStore[T phase.Record] interface {
	records.Store[T]
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

func await[T phase.Record](ctx context.Context, store watchedStore[T], goal payload.Goal, ready func(T) bool) (record T, err error) {
	options := metav1.SingleObject(metav1.ObjectMeta{Name: goal.Record.Name})
	options.TimeoutSeconds = new(int64(watchSeconds))
	changes, err := store.Watch(ctx, options)
	if err != nil {
		return record, err
	}
	defer changes.Stop()
	for watching := true; watching; _, watching = <-changes.ResultChan() {
		switch record, err = records.Get(ctx, store, goal.Record); {
		case goal.Gone && (apierrors.IsNotFound(err) || err == nil && !records.HasFinalizer(record)):
			return record, nil
		case err != nil:
			return record, err
		case !goal.Gone && (ready(record) || records.Deleting(record)):
			return record, checkLive(record)
		}
		if err := stallOf(record); !errors.Is(err, errUnderWay) {
			return record, err
		}
	}
	if task := plan.TaskOf(record); task != "" && goal.Gone {
		return record, api.Waitf(api.CauseOther, "%s belongs to task %s, and goes when that ends", goal.Record, task)
	}
	if progress := phase.Description(record); progress != "" && !goal.Gone {
		return record, api.Waitf(api.CauseOther, "%s", progress)
	}
	return record, errUnderWay
}

// stallOf returns a record's Stalled condition as an error. A failure of an earlier spec is no answer to a request.
func stallOf(record phase.Record) error {
	switch stall := meta.FindStatusCondition(*record.Conditions(), v1alpha1.ConditionStalled); {
	case stall == nil:
		return errUnderWay
	case stall.Reason == v1alpha1.ReasonWaiting:
		return api.Waitf(api.CauseOther, "%s", stall.Message)
	case stall.ObservedGeneration != record.GetGeneration() && phase.Of(record) != v1alpha1.ReasonFailed:
		return errUnderWay
	case stall.Reason == v1alpha1.ReasonFailed:
		return api.Permanentf("%s", stall.Message)
	default:
		return &api.PermanentError{Reason: api.Reason(stall.Reason), Message: stall.Message}
	}
}
