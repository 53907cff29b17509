package chaos

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// reclaim does what a user would with the workspace of a task that has ended: it
// reruns the upload if only that failed, and otherwise releases the workspace.
func (w *world) reclaim(ctx context.Context, k *task) error {
	if k.hasOwnPolicy() || !k.kept && !k.terminated {
		return nil
	}
	var kept *api.KeptWorkspace
	err := persevere(ctx, func(ctx context.Context) (err error) {
		kept, err = w.findKept(ctx, k)
		return err
	})
	k.update(func() { k.swept = k.terminated && kept != nil })
	switch {
	case err != nil || kept == nil:
		return err
	case kept.Outcome.Upload != nil && !k.jobDeleted && !k.claimDeleted:
		return w.rerun(ctx, k)
	}
	return persevere(ctx, func(ctx context.Context) error { return w.release(ctx, k) })
}

// findKept returns nil for a task whose storage is gone or going, and fails while
// a sweep has yet to decide. It reads the Job first, since GetKept costs a workflow.
func (w *world) findKept(ctx context.Context, k *task) (*api.KeptWorkspace, error) {
	job, err := w.Kube.BatchV1().Jobs(w.Namespace).Get(ctx, string(k.id), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && job.DeletionTimestamp != nil:
		return nil, nil
	case err != nil:
		return nil, err
	case job.Annotations[api.AnnotationRetainUntil] == "":
		return nil, fmt.Errorf("%s is neither kept nor released", k)
	}
	kept, err := w.Client.GetKept(ctx, k.id)
	return &kept, err
}

// release accepts a task that keeps nothing, since an earlier call may have erred after its effect.
func (w *world) release(ctx context.Context, k *task) error {
	switch err := w.Client.Release(ctx, k.id); {
	case errors.Is(err, starter.ErrNotKept):
		return nil
	case err != nil:
		return err
	}
	return w.checkReleased(ctx, k)
}

// rerun lets a kept task's upload through, and runs it again. The checker then
// requires the right output, and the witness that no executor starts.
func (w *world) rerun(ctx context.Context, k *task) error {
	k.update(func() { k.refusal, k.exited, k.succeeded = 0, true, true })
	again, key := &task{name: k.name, profile: k.profile}, starter.WithIdempotencyKey(harness.Name("rerun"))
	err := persevere(ctx, func(ctx context.Context) (err error) {
		// An earlier call may have erred after its effect. The output tells.
		if again.id, err = w.Client.Rerun(ctx, k.id, key); errors.Is(err, starter.ErrNotRerunnable) {
			return nil
		}
		return err
	})
	if err != nil || again.id == "" {
		return err
	}
	status, err := w.finish(ctx, again)
	k.update(func() { k.findings, k.rerun = append(k.findings, again.findings...), status.State == tes.Complete })
	switch {
	case err != nil:
		return err
	case status.State != tes.Complete:
		return fmt.Errorf("the rerun %s of %s is %s: %s", again.id, k, status.State, status.Reason)
	case again.canceled:
		return nil // It need not have released the workspace.
	}
	return w.checkReleased(ctx, k)
}
