package jobs

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

const (
	takeBackTimeout = 30 * time.Second
	bindTimeout     = 10 * time.Second
	firstNudge      = 100 * time.Millisecond

	annotationNudge = "stowage.dev/bind-nudge"
	// workspacePointer is AnnotationWorkspace as a JSON pointer.
	workspacePointer = "/metadata/annotations/stowage.dev~1workspace"
)

// Provision creates a task's PVs and claims, and then lets its worker start. It
// returns the first look at that, if the request asks for one and it succeeds.
func (c *Cluster) Provision(ctx context.Context, request payload.ProvisionRequest) (*payload.Observation, error) {
	if err := c.createStorage(ctx, request); err != nil {
		return nil, err
	}
	if request.Worker == nil {
		return nil, c.startWorker(ctx, request.Owner, request.Queued)
	}
	news := c.watcher.listen(request.Owner.TaskID)
	defer news.stop()
	if err := c.startWorker(ctx, request.Owner, request.Queued); err != nil {
		return nil, err
	}
	news.await(ctx)
	news.stop()
	if seen, err := c.Observe(ctx, *request.Worker, false); err == nil {
		return &seen, nil
	}
	return nil, nil
}

func (c *Cluster) createStorage(ctx context.Context, request payload.ProvisionRequest) error {
	defer c.countBinding()()
	owner := request.Owner
	for _, volume := range request.PersistentVolumes {
		if err := c.checkClaimName(ctx, owner, volume.Spec.ClaimRef.Name); err != nil {
			return err
		}
		stampStorage(owner, &volume.ObjectMeta)
		if _, err := ensureAnchored(ctx, c, owner, c.client.CoreV1().PersistentVolumes(), "PersistentVolume", &volume); err != nil {
			return err
		}
	}
	rules, err := c.rulesOf(ctx, owner.Namespace, request.Submitted)
	if err != nil {
		return err
	}
	for _, claim := range request.Claims {
		rules.FitClaim(&claim.Spec)
		stampStorage(owner, &claim.ObjectMeta)
		tieToWorker(owner, &claim.ObjectMeta)
		if _, err := ensureAnchored(ctx, c, owner, c.client.CoreV1().PersistentVolumeClaims(owner.Namespace), "PersistentVolumeClaim", &claim); err != nil {
			return err
		}
	}
	for _, claim := range request.Claims {
		// A StorageClass may wait for the Pod, so only a named PV is waited for.
		if claim.Spec.VolumeName != "" {
			if err := c.hastenBinding(ctx, owner.Namespace, claim.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkClaimName comes before a PV that is reserved for the name. Kubernetes
// would bind someone else's claim to it for good, and the PV could never go.
func (c *Cluster) checkClaimName(ctx context.Context, owner payload.Owner, name string) error {
	claim, err := c.client.CoreV1().PersistentVolumeClaims(owner.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil && !owns(owner, claim) {
		return api.Permanentf("create PersistentVolumeClaim %s: one exists already and is not this task's, since it lacks the task's labels; it is left as it is", name)
	}
	return k8s.Failed("get PersistentVolumeClaim "+name, records.IgnoreNotFound(err))
}

// hastenBinding waits a little for a claim that names its PV. The binder drops
// such a claim for up to 15 s when its caches lag; any change brings it back.
// In a burst the binder is itself the queue, so the nudges back off. A claim
// that stays unbound is explained later, by the Pod that waits for it.
func (c *Cluster) hastenBinding(ctx context.Context, namespace, name string) error {
	claims := c.client.CoreV1().PersistentVolumeClaims(namespace)
	start, nudgeAfter := time.Now(), firstNudge
	err := poll(ctx, bindTimeout, func() error {
		claim, err := claims.Get(ctx, name, metav1.GetOptions{})
		if err != nil || claim.Status.Phase == corev1.ClaimBound {
			return err
		}
		if time.Since(start) >= nudgeAfter {
			nudgeAfter = 4 * time.Since(start)
			nudge := k8s.Fields{"metadata": k8s.Fields{"annotations": k8s.Fields{annotationNudge: claim.ResourceVersion}}}
			if _, err := k8s.Merge(ctx, claims, name, nudge); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		return &idleError{
			error: api.Waitf(api.CauseClaim, "the claim %s is not bound", name),
			lasts: func() bool { return time.Since(start) < nudgeAfter && c.watcher.unchanged(claim) },
		}
	})
	if isWait(err) {
		return nil
	}
	return k8s.Failed("bind PersistentVolumeClaim "+name, err)
}

// startWorker resumes the worker Job, unless that is Kueue's to do or has been done before. The tests in the patch keep a late
// attempt from restarting a Job that has since been stopped.
func (c *Cluster) startWorker(ctx context.Context, owner payload.Owner, queued bool) error {
	resume := `, {"op": "replace", "path": "/spec/suspend", "value": false}`
	if queued {
		resume = ""
	}
	patch := fmt.Appendf(nil, `[
		{"op": "test", "path": "/metadata/uid", "value": %q},
		{"op": "test", "path": %[2]q, "value": %[3]q},
		{"op": "replace", "path": %[2]q, "value": %[4]q}%[5]s
	]`, owner.WorkerUID, workspacePointer, payload.WorkspaceNew, payload.WorkspaceUsed, resume)
	_, err := c.client.BatchV1().Jobs(owner.Namespace).Patch(ctx, string(owner.TaskID), types.JSONPatchType, patch, metav1.PatchOptions{})
	if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) {
		switch worker, err := c.worker(ctx, owner); {
		case err != nil:
			return err
		case worker == nil:
			return api.Permanentf("%s", jobDeleted(string(owner.TaskID)))
		case workspaceState(worker) == payload.WorkspaceUsed:
			return nil
		}
	}
	return k8s.Failed(fmt.Sprintf("start Job %s", owner.TaskID), err)
}
