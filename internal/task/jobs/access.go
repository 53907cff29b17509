package jobs

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/internal/task/plan"
)

// CheckAccess makes sure, before anything is created, that the task's PVs can
// be removed again and that its existing claims can serve.
func (c *Cluster) CheckAccess(ctx context.Context, storage payload.StoragePlan, submitted time.Time) error {
	if names := storage.Holdings().PersistentVolumes; len(names) > 0 && !c.mayUseAnyVolume(ctx, submitted) {
		if err := c.checkVolumeRights(ctx, names); err != nil {
			return err
		}
	}
	for _, volume := range storage.Volumes {
		if !volume.Owned {
			if err := c.CheckExistingClaim(ctx, storage, volume); err != nil {
				return err
			}
		}
	}
	return nil
}

// Answers reports whether the API server answers a request for a task's worker Job.
func (c *Cluster) Answers(ctx context.Context, owner payload.Owner) bool {
	_, err := c.worker(ctx, owner)
	return err == nil
}

// mayUseAnyVolume reports whether the rights to PVs are known not to be limited by name, so that one check serves many tasks.
func (c *Cluster) mayUseAnyVolume(ctx context.Context, since time.Time) bool {
	allowed, _ := c.volumeRights.get("", since, func() (bool, error) { return c.checkVolumeRights(ctx, []string{""}) == nil, nil })
	return allowed
}

func (c *Cluster) checkVolumeRights(ctx context.Context, names []string) error {
	// RBAC cannot limit creation by name.
	rights := []authorizationv1.ResourceAttributes{{Verb: "create"}}
	for _, name := range names {
		rights = append(rights, authorizationv1.ResourceAttributes{Verb: "get", Name: name}, authorizationv1.ResourceAttributes{Verb: "delete", Name: name})
	}
	var denied []string
	for _, right := range rights {
		right.Resource = "persistentvolumes"
		allowed, err := c.Can(ctx, right)
		if err != nil {
			return k8s.Failed("check the permissions for PersistentVolumes", err)
		}
		if !allowed {
			denied = append(denied, strings.TrimSpace(right.Verb+" persistentvolumes "+right.Name))
		}
	}
	if len(denied) > 0 {
		return api.Permanentf("permission denied: the cluster pool may not %s; grant that with a ClusterRole, as the chart's rbac.persistentVolumes does",
			strings.Join(denied, ", or "))
	}
	return nil
}

// Can asks the API server whether this process has a right.
func (c *Cluster) Can(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	review, err := c.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
	}, metav1.CreateOptions{})
	switch {
	case err != nil:
		return false, err
	case !review.Status.Allowed && !review.Status.Denied && review.Status.EvaluationError != "":
		return false, errors.New(review.Status.EvaluationError)
	}
	return review.Status.Allowed, nil
}

// CheckExistingClaim makes sure that a claim which the task does not own can serve it.
func (c *Cluster) CheckExistingClaim(ctx context.Context, storage payload.StoragePlan, volume payload.Volume) error {
	name := fmt.Sprintf("the claim %s/%s of the volume %q", storage.Namespace, volume.Claim, volume.Name)
	claim, err := c.client.CoreV1().PersistentVolumeClaims(storage.Namespace).Get(ctx, volume.Claim, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return api.Permanentf("%s does not exist; create it, or correct Kubernetes.Storage.volumes", name)
	case err != nil:
		return k8s.Failed("get "+name, err)
	case claim.DeletionTimestamp != nil:
		return api.Permanentf("%s is being deleted", name)
	case claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock:
		return api.Permanentf("%s has the volume mode Block, and must be a Filesystem", name)
	}
	if problem := plan.WorkspaceProblem(claim.Spec); problem != "" && volume.Name == storage.Workspace {
		return api.Permanentf("%s: %s", name, problem)
	}
	return nil
}
