package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"syscall"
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
	// do notes on the task what it may have done. Its error proves nothing.
	do func(ctx context.Context, k *task) error
	// found reports, once the task is over, whether there was anything to harm.
	found func(k *task) bool
	// ends is a state in which the task may then end, for one of the reasons.
	ends    tes.State
	reasons []string
}

// The patterns of the reasons that harms explain. <id> is the task's.
const (
	wasTerminated = `the task's workflow was terminated: chaos`
	jobWasDeleted = `the Job <id>\S* was deleted while the task needed it|create Job <id>\S*: it is being deleted`
	// The kubelet mounts no claim that is being deleted, so a Pod that has its node waits until its deadline.
	claimWasDeleted = `the claim <id>-workspace was deleted while the task needed it|` +
		`(create|bind) PersistentVolumeClaim <id>-workspace: (it is being deleted|.*not found)|gave up after .*<id>-workspace.*(deleted|not found)`
)

// explains reports whether the harm accounts for the way in which a task ended.
func (h harm) explains(k *task, status api.Status) bool {
	// A workflow that is terminated while it releases its storage keeps its state, and loses its reason.
	if h.ends != status.State && (!k.terminated || !k.fails || status.State != tes.ExecutorError) {
		return false
	}
	reasons := strings.ReplaceAll(strings.Join(h.reasons, "|"), "<id>", string(k.id))
	return h.found != nil && h.found(k) && regexp.MustCompile(reasons).MatchString(status.Reason)
}

func (w *world) harms() []harm {
	terminated := func(k *task) bool { return k.terminated }
	return []harm{
		{name: "evict a task's Pods", do: w.evict, found: func(k *task) bool { return k.disruptions > 0 }},
		{"cancel a task", w.cancelTask, func(k *task) bool { return k.canceled }, tes.Canceled, nil},
		{"terminate a task's workflow", w.terminate, terminated, tes.SystemError, []string{wasTerminated}},
		// Kubernetes deletes the claims that the Job owns.
		{"delete a task's Job by hand", w.deleteJob, func(k *task) bool { return k.jobDeleted }, tes.SystemError, []string{jobWasDeleted, claimWasDeleted}},
		{"terminate a task's workflow, and delete its Job", w.abandon, terminated, tes.SystemError, []string{wasTerminated}},
		w.claimDeletion(),
	}
}

func (w *world) claimDeletion() harm {
	return harm{"delete a task's claim by hand", w.deleteClaim, func(k *task) bool { return k.claimDeleted }, tes.SystemError, []string{claimWasDeleted}}
}

// mayHaveLanded is false only for a request that surely changed nothing. One
// that was cut off by an outage may have had its effect.
func mayHaveLanded(err error) bool {
	return !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !apierrors.IsTooManyRequests(err) && !errors.Is(err, syscall.ECONNREFUSED)
}

var inBackground = metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}

// lookAtExits comes before a harm, after which the task must not forget what it has shown.
func (w *world) lookAtExits(ctx context.Context, k *task) {
	record, _ := w.Client.Get(ctx, k.id) // Without an answer, no executor is known to have exited.
	k.update(func() { k.noteExits(record.Status) })
}

func (w *world) cancelTask(ctx context.Context, k *task) error { return w.Client.Cancel(ctx, k.id) }

func (w *world) terminate(ctx context.Context, k *task) error {
	w.lookAtExits(ctx, k)
	return w.Temporal.TerminateWorkflow(ctx, string(k.id), "", "chaos")
}

func (w *world) deleteJob(ctx context.Context, k *task) error {
	err := w.Kube.BatchV1().Jobs(w.Namespace).Delete(ctx, string(k.id), inBackground)
	k.update(func() { k.jobDeleted = mayHaveLanded(err) })
	return err
}

func (w *world) deleteClaim(ctx context.Context, k *task) error {
	err := w.Kube.CoreV1().PersistentVolumeClaims(w.Namespace).Delete(ctx, string(k.id)+"-workspace", inBackground)
	k.update(func() { k.claimDeleted = mayHaveLanded(err) })
	return err
}

func (w *world) abandon(ctx context.Context, k *task) error {
	if err := w.terminate(ctx, k); err != nil {
		return err
	}
	return w.deleteJob(ctx, k)
}

// evict counts as one disruption, since only one of a task's Pods runs at a time.
func (w *world) evict(ctx context.Context, k *task) error {
	w.lookAtExits(ctx, k)
	pods := w.Kube.CoreV1().Pods(w.Namespace)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: api.LabelTaskID + "=" + string(k.id)})
	if err != nil {
		return err
	}
	evicted := false
	for _, pod := range list.Items {
		evicted = mayHaveLanded(pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}})) || evicted
	}
	if !evicted {
		return errors.New("no Pod was evicted")
	}
	k.update(func() { k.disruptions++ })
	return nil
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
			tried = chosen
			_ = chosen.do(ctx, k) // found tells what came of it.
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
