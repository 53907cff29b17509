package workers

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	volumes "github.com/stowage-dev/stowage/activities/volume"
	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/records"
)

const (
	dispatchers = 4
	// An object that still has work due is looked at again, ever less often.
	firstRecheck = 5 * time.Second
	lastRecheck  = 5 * time.Minute
)

// volumes returns the activities for ZFS volumes and, if those are turned on,
// starts their workflows until ctx ends. Turned off, it asks nothing of Kubernetes.
func (p *Process) volumes(ctx context.Context) (*volumes.Activities, error) {
	custom, err := records.New(p.Config.RESTConfig())
	if err != nil {
		return nil, err
	}
	activities := &volumes.Activities{Kubernetes: p.Kubernetes, Records: custom, Config: p.Config, Temporal: p.Temporal, Installation: p.Installation}
	if !p.Config.Current().Volumes.Enabled {
		return activities, nil
	}
	core := p.Kubernetes.CoreV1()
	pvs := informerOf(core.PersistentVolumes(), &corev1.PersistentVolume{})
	claims := informerOf(core.PersistentVolumeClaims(""), &corev1.PersistentVolumeClaim{})
	go func() {
		// A claim is judged with its PV, so the claims wait for the PVs.
		if cache.WaitForCacheSync(ctx.Done(), pvs.HasSynced) {
			lister := corelisters.NewPersistentVolumeLister(pvs.GetIndexer())
			dispatch(ctx, p, claims, func(claim *corev1.PersistentVolumeClaim) []duty { return claimDuties(claim, lister) })
		}
	}()
	known := informerOf(custom.Volumes(""), &v1alpha1.Volume{})
	go dispatch(ctx, p, pvs, func(pv *corev1.PersistentVolume) []duty { return persistentVolumeDuties(pv, known.GetStore()) })
	go dispatch(ctx, p, informerOf(p.Kubernetes.StorageV1().VolumeAttachments(), &storagev1.VolumeAttachment{}), attachmentDuties)
	go dispatch(ctx, p, known, volumeDuties)
	go dispatch(ctx, p, informerOf(custom.Snapshots(""), &v1alpha1.Snapshot{}), snapshotDuties)
	go p.watchOwners(ctx, custom)
	return activities, nil
}

// listWatcher is any typed client.
type listWatcher[L runtime.Object] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

func informerOf[L runtime.Object](source listWatcher[L], example runtime.Object) cache.SharedIndexInformer {
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return source.List(ctx, options)
		},
		WatchFuncWithContext: source.Watch,
	}, example, 0, cache.Indexers{})
	// This fails only once the informer has started.
	_ = informer.SetTransform(func(object any) (any, error) {
		if accessor, ok := object.(metav1.Object); ok {
			accessor.SetManagedFields(nil)
		}
		return object, nil
	})
	return informer
}

// onChange runs an informer until ctx ends, and passes on each new state of an object.
func onChange[T any](ctx context.Context, informer cache.SharedIndexInformer, handle func(T)) {
	changed := func(object any) { handle(object.(T)) }
	// This fails only once the informer has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }})
	informer.RunWithContext(ctx)
}

// errand is one workflow that one object calls for.
type errand struct{ object, workflowID string }

// dispatch starts the workflows that an informer's objects call for, and goes on
// doing so for as long as they do. That retries one that failed, and replaces one
// that was terminated. Every replica does the same, and Temporal runs each ID once.
func dispatch[T metav1.Object](ctx context.Context, p *Process, informer cache.SharedIndexInformer, duties func(T) []duty) {
	errands := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[errand](firstRecheck, lastRecheck))
	defer errands.ShutDown()
	due := func(e errand) (duty, bool) {
		if object, exists, _ := informer.GetStore().GetByKey(e.object); exists {
			for _, d := range duties(object.(T)) {
				if d.id == e.workflowID {
					return d, true
				}
			}
		}
		return duty{}, false
	}
	for range dispatchers {
		go func() {
			for e, stopped := errands.Get(); !stopped; e, stopped = errands.Get() {
				if d, still := due(e); still {
					p.start(ctx, d)
					errands.AddRateLimited(e)
				} else {
					errands.Forget(e)
				}
				errands.Done(e)
			}
		}()
	}
	onChange(ctx, informer, func(object T) {
		for _, d := range duties(object) {
			errands.AddAfter(errand{object: cache.MetaObjectToName(object).String(), workflowID: d.id}, d.grace)
		}
	})
}

// allowedBy takes what Temporal says of the duty's maker. While that is in doubt, nothing is due.
func (d duty) allowedBy(status enums.WorkflowExecutionStatus, err error) bool {
	_, unknown := errors.AsType[*serviceerror.NotFound](err)
	_, noRun := errors.AsType[*serviceerror.InvalidArgument](err)
	undone := status == enums.WORKFLOW_EXECUTION_STATUS_FAILED || status == enums.WORKFLOW_EXECUTION_STATUS_CANCELED ||
		status == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED && d.lastResort
	return (err == nil || unknown || noRun) && undone == d.undoes
}

func (p *Process) start(ctx context.Context, d duty) {
	if d.maker.ID != "" {
		described, err := p.Temporal.DescribeWorkflowExecution(ctx, d.maker.ID, d.maker.RunID)
		if !d.allowedBy(described.GetWorkflowExecutionInfo().GetStatus(), err) {
			return
		}
	}
	options := client.StartWorkflowOptions{ID: d.id, TaskQueue: api.PoolControl.Queue()}
	if _, err := p.Temporal.ExecuteWorkflow(ctx, options, d.workflow, d.argument); err != nil && ctx.Err() == nil {
		p.Logger.WarnContext(ctx, "cannot start the workflow yet", "workflow", d.id, "error", err)
	}
}
