package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

// Remove deletes a stopped task's objects, each kind once the one before is
// gone: Pods, claims, PVs, and last the worker Job's finalizer. The Job's
// deletion is requested first, which turns late creations away. Until it
// returns nil, the plan stays on the Job for another try.
func (c *Cluster) Remove(ctx context.Context, pending payload.PendingRelease) (payload.Removal, error) {
	r := removal{Cluster: c, PendingRelease: pending}
	podsGone := func(ctx context.Context) error { return c.awaitPods(ctx, pending.Owner, pending.Roster) }
	steps := []func(context.Context) error{r.deleteJobs, r.deleteClaims, r.deleteVolumes, podsGone, r.releaseWorker}
	err := poll(ctx, releaseTimeout, func() error {
		for ; len(steps) > 0; steps = steps[1:] {
			if err := steps[0](ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return payload.Removal{Kept: r.Kept}, err
}

type removal struct {
	*Cluster
	payload.PendingRelease
}

func (r *removal) keep(kind, name, why string) {
	if note := fmt.Sprintf("kept %s %s: %s", kind, name, why); !slices.Contains(r.Kept, note) {
		r.Kept = append(r.Kept, note)
	}
}

func (r *removal) deleteJobs(ctx context.Context) error {
	worker, err := r.stopPods(ctx, r.Owner, r.Roster)
	if err != nil || worker == nil {
		return err
	}
	return remove(ctx, r.client.BatchV1().Jobs(r.Owner.Namespace), "Job", worker)
}

func (r *removal) deleteClaims(ctx context.Context) error {
	return deleteHeld(ctx, r, r.client.CoreV1().PersistentVolumeClaims(r.Owner.Namespace), "PersistentVolumeClaim", r.Holdings.Claims,
		func(*corev1.PersistentVolumeClaim) string { return "" })
}

func (r *removal) deleteVolumes(ctx context.Context) error {
	return deleteHeld(ctx, r, r.client.CoreV1().PersistentVolumes(), "PersistentVolume", r.Holdings.PersistentVolumes, givenAway)
}

// givenAway says so when someone has handed a task's PV to another claim.
func givenAway(volume *corev1.PersistentVolume) string {
	if ref := volume.Spec.ClaimRef; ref != nil && ref.Namespace+"/"+ref.Name != volume.Annotations[api.AnnotationClaim] {
		return fmt.Sprintf("it now belongs to the claim %s/%s", ref.Namespace, ref.Name)
	}
	return ""
}

// deleteHeld deletes the named objects that are the task's, and returns an
// api.Wait until they are gone. objection may give a reason to keep one.
func deleteHeld[T metav1.Object](ctx context.Context, r *removal, client resource[T], kind string, names []string, objection func(T) string) error {
	var wait error
	for _, name := range names {
		object, err := client.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return fmt.Errorf("get %s %s: %w", kind, name, err)
		case !owns(r.Owner, object):
			r.keep(kind, name, "its labels do not show it to be this task's")
		case objection(object) != "":
			r.keep(kind, name, objection(object))
		default:
			if err := remove(ctx, client, kind, object); err != nil {
				return err
			}
			wait = r.whileUnchanged(object, lingering(kind, object))
		}
	}
	return wait
}

func lingering(kind string, object metav1.Object) error {
	return api.Waitf(api.CauseOther, "%s %s is being deleted, and has the finalizers [%s]", kind, object.GetName(), strings.Join(object.GetFinalizers(), ", "))
}

// awaitPods waits for the last trace of Pods that have ended, so that
// a released task has nothing to show.
func (c *Cluster) awaitPods(ctx context.Context, owner payload.Owner, roster payload.Roster) error {
	pods, err := c.removePods(ctx, owner, roster)
	if len(pods) > 0 {
		return c.whileUnchanged(&pods[0], lingering("Pod", &pods[0]))
	}
	return err
}

// releaseWorker removes Stowage's finalizer, and no other.
func (r *removal) releaseWorker(ctx context.Context) error {
	worker, err := r.worker(ctx, r.Owner)
	if err != nil || worker == nil {
		return err
	}
	if !controllerutil.RemoveFinalizer(worker, api.Finalizer) {
		return lingering("Job", worker)
	}
	patched, err := k8s.Merge(ctx, r.client.BatchV1().Jobs(r.Owner.Namespace), worker.Name, k8s.Fields{
		"metadata": k8s.Fields{"resourceVersion": worker.ResourceVersion, "finalizers": worker.Finalizers},
	})
	switch {
	case apierrors.IsConflict(err):
		return api.Waitf(api.CauseOther, "the Job %s is changing", worker.Name)
	case err != nil:
		return records.IgnoreNotFound(fmt.Errorf("release Job %s: %w", worker.Name, err))
	case len(worker.Finalizers) > 0:
		return lingering("Job", patched)
	}
	return nil
}
