package workers

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const queueWorkers = 8

// startQueue calls handle for each key that is added, until ctx ends. A key that is added
// again before its turn is handled once, and never by two workers at a time. One that
// fails is tried again with a back-off, and handle may ask for another turn after a time.
func startQueue[K comparable](ctx context.Context, p *Process, name string, handle func(context.Context, K) (again time.Duration, err error)) (add func(K, time.Duration)) {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](100*time.Millisecond, 30*time.Second)
	queue := workqueue.NewTypedRateLimitingQueue(backOff)
	// This fails only for an empty name or no reconciler.
	c, _ := controller.NewTypedUnmanaged(name, controller.TypedOptions[K]{
		SkipNameValidation: new(true), MaxConcurrentReconciles: queueWorkers, Logger: logr.FromSlogHandler(p.Logger.Handler()).V(1),
		NewQueue: func(string, workqueue.TypedRateLimiter[K]) workqueue.TypedRateLimitingInterface[K] { return queue },
		Reconciler: reconcile.TypedFunc[K](func(ctx context.Context, key K) (reconcile.Result, error) {
			again, err := handle(ctx, key)
			if err != nil && ctx.Err() == nil {
				return reconcile.Result{}, fmt.Errorf("%v: %w", key, err)
			}
			return reconcile.Result{RequeueAfter: again}, nil
		}),
	})
	// With no source to wait for, it ends only with ctx.
	go func() { _ = c.Start(ctx) }()
	return queue.AddAfter
}
