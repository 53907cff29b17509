package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// harm is something that a person or the cluster does to one task.
type harm struct {
	name string
	// mayEnd is a state in which the task may then end, besides its own.
	mayEnd tes.State
	// do fails if there was nothing to harm.
	do func(ctx context.Context, k *task) error
}

var inBackground = metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}

func (w *world) terminate(ctx context.Context, k *task) error {
	return w.Temporal.TerminateWorkflow(ctx, string(k.id), "", "chaos")
}

func (w *world) deleteJob(ctx context.Context, k *task) error {
	return w.Kube.BatchV1().Jobs(w.Namespace).Delete(ctx, string(k.id), inBackground)
}

func (w *world) abandon(ctx context.Context, k *task) error {
	if err := w.terminate(ctx, k); err != nil {
		return err
	}
	return w.deleteJob(ctx, k)
}

func (s *storm) harms() []harm {
	return []harm{
		{"evict a task's Pods", "", s.evict},
		{"cancel a task", tes.Canceled, func(ctx context.Context, k *task) error { return s.Client.Cancel(ctx, k.id) }},
		{"terminate a task's workflow", tes.SystemError, s.terminate},
		{"delete a task's Job by hand", tes.SystemError, s.deleteJob},
		{"terminate a task's workflow, and delete its Job", tes.SystemError, s.abandon},
		{"delete a task's claim by hand", tes.SystemError, func(ctx context.Context, k *task) error {
			err := s.Kube.CoreV1().PersistentVolumeClaims(s.Namespace).Delete(ctx, string(k.id)+"-workspace", inBackground)
			k.update(func() { k.claimLost = !apierrors.IsNotFound(err) })
			return err
		}},
	}
}

func (s *storm) evict(ctx context.Context, k *task) error {
	pods := s.Kube.CoreV1().Pods(s.Namespace)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: api.LabelTaskID + "=" + string(k.id)})
	if err != nil {
		return err
	}
	record, _ := s.Client.Get(ctx, k.id) // Without an answer, no executor is known to have exited.
	k.update(func() { k.disruptions, k.exited = k.disruptions+1, len(record.Status.Executors) })
	err = errors.New("no Pod was evicted")
	for _, pod := range list.Items {
		if pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}) == nil {
			err = nil
		}
	}
	return err
}

// submitHarmed gives every third task one harm: while an executor runs, once all
// have exited, or at some moment of its life. Once the task is over, done says which was tried.
func (s *storm) submitHarmed(ctx context.Context, k *task, index int, random *rand.Rand) (done func() harm, err error) {
	if index%3 != 0 {
		return func() harm { return harm{} }, s.submit(ctx, k)
	}
	harms := s.harms()
	chosen, submitted := harms[index/3%len(harms)], make(chan struct{})
	defer close(submitted)
	var once sync.Once
	var tried harm
	strike := func() {
		<-submitted
		once.Do(func() {
			if tried = chosen; chosen.do(ctx, k) == nil {
				s.faults.add(chosen.name)
			}
		})
	}
	switch at := random.IntN(2*executors + 1); {
	// The first of each kind is sure to find a Pod.
	case at < executors || index/3 < len(harms):
		k.during = func(request context.Context, executor int) {
			if executor != at%executors {
				return
			}
			strike()
			// Time for the harm to reach the executor.
			select {
			case <-request.Done():
			case <-time.After(spell):
			}
		}
	case at == executors:
		go func() {
			<-submitted
			if _, err := s.await(ctx, k, func(status api.Status) bool { return len(status.Executors) == executors }); err == nil {
				strike()
			}
		}()
	default:
		time.AfterFunc(time.Duration(random.Float64()*random.Float64()*float64(20*time.Second)), strike)
	}
	return func() harm {
		once.Do(func() {})
		return tried
	}, s.submit(ctx, k)
}
