package jobs

import (
	"cmp"
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/internal/payload"
)

var (
	errNamespaceDeleted = errors.New("its namespace is being deleted")
	errNotRetained      = errors.New("no PV that retains is left of it")
)

// spare names a second PV and claim that lead to a task's files. No Pod can mount
// a claim that has been deleted, so the files are removed through these.
type spare struct {
	owner         payload.Owner
	claim, volume string
	labels        map[string]string
}

func spareFor(owner payload.Owner, w workspace, labels map[string]string) spare {
	const suffix = "-wipe"
	s := spare{owner: owner, claim: string(owner.TaskID) + suffix, volume: string(owner.TaskID) + suffix, labels: labels}
	if w.PersistentVolume != "" {
		s.claim, s.volume = w.Claim+suffix, w.PersistentVolume+suffix
	}
	return s
}

// outOfReach reports whether an error means that no spare can be made. A task with
// a PV of its own began with the rights to PVs, so its release waits for them.
func outOfReach(w workspace, err error) bool {
	return errors.Is(err, errNamespaceDeleted) || errors.Is(err, errNotRetained) || isPermanent(err) && w.PersistentVolume == ""
}

func (c *Cluster) checkSpareRights(ctx context.Context, w workspace, s spare) error {
	if w.PersistentVolume != "" {
		return nil
	}
	return c.checkVolumeRights(ctx, []string{s.volume})
}

// canKeep reports whether a workspace is there to keep. Of one whose claim is deleted,
// only unsaved outputs are kept. It then points the outcome at a spare, from which a rerun can upload.
func (c *Cluster) canKeep(ctx context.Context, owner payload.Owner, w workspace, cleanup *payload.Cleanup, outcome *api.Outcome) (bool, error) {
	if !w.deleted || outcome == nil || !outcome.Unsaved {
		return !w.deleted, nil
	}
	var err error
	if cleanup.Wipe == nil {
		// Only a release that wipes removes a spare.
		_, err = c.retainedVolume(ctx, owner, w)
	} else {
		s := spareFor(owner, w, cleanup.Wipe.Object.Labels)
		if err = c.checkSpareRights(ctx, w, s); err == nil {
			err = c.ensureSpare(ctx, w, s)
		}
		if err == nil {
			outcome.Claim = s.claim
		}
	}
	if outcome.Upload != nil {
		outcome.Upload.Claim = outcome.Claim
	}
	if outOfReach(w, err) {
		return false, nil
	}
	return err == nil, err
}

// ensureSpare accepts one that is there already, whatever has become of the PV that it copies.
func (c *Cluster) ensureSpare(ctx context.Context, w workspace, s spare) error {
	claim, err := c.client.CoreV1().PersistentVolumeClaims(s.owner.Namespace).Get(ctx, s.claim, metav1.GetOptions{})
	if records.IgnoreNotFound(err) != nil || err == nil && owns(s.owner, claim) && claim.DeletionTimestamp == nil {
		return err
	}
	retained, err := c.retainedVolume(ctx, s.owner, w)
	if err != nil {
		return err
	}
	return c.makeSpare(ctx, s, retained)
}

// retainedVolume returns the PV that keeps the files of a deleted claim.
func (c *Cluster) retainedVolume(ctx context.Context, owner payload.Owner, w workspace) (found *corev1.PersistentVolume, err error) {
	volumes := c.client.CoreV1().PersistentVolumes()
	retains := func(volume *corev1.PersistentVolume) bool {
		ref := volume.Spec.ClaimRef
		return ref != nil && ref.Namespace == owner.Namespace && ref.Name == w.Claim &&
			volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	}
	// The right to PVs may be limited to the task's own, by name.
	if w.PersistentVolume != "" {
		own, err := volumes.Get(ctx, w.PersistentVolume, metav1.GetOptions{})
		if err != nil || !owns(owner, own) || !retains(own) {
			return nil, cmp.Or(records.IgnoreNotFound(err), errNotRetained)
		}
		return own, nil
	}
	err = pager.New(lister(volumes.List)).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		// Earlier claims of the same name may have left PVs too.
		if volume, _ := item.(*corev1.PersistentVolume); retains(volume) && (found == nil || found.CreationTimestamp.Before(&volume.CreationTimestamp)) {
			found = volume
		}
		return nil
	})
	if err != nil || found == nil {
		return nil, cmp.Or(k8s.Failed("list the PersistentVolumes", err), errNotRetained)
	}
	return found, nil
}

// makeSpare binds a new claim to a copy of a PV. The copy retains too, so its deletion removes no data.
func (c *Cluster) makeSpare(ctx context.Context, s spare, of *corev1.PersistentVolume) error {
	namespace := s.owner.Namespace
	volumes, claims := c.client.CoreV1().PersistentVolumes(), c.client.CoreV1().PersistentVolumeClaims(namespace)
	named := func(name string) metav1.ObjectMeta {
		meta := metav1.ObjectMeta{Name: name, Labels: maps.Clone(s.labels)}
		stampStorage(s.owner, &meta)
		return meta
	}
	volume := &corev1.PersistentVolume{ObjectMeta: named(s.volume), Spec: of.Spec}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: s.claim}
	volume.Annotations[api.AnnotationClaim] = namespace + "/" + s.claim
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named(s.claim), Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: s.volume, StorageClassName: &of.Spec.StorageClassName, VolumeAttributesClassName: of.Spec.VolumeAttributesClassName,
		AccessModes: of.Spec.AccessModes, Resources: corev1.VolumeResourceRequirements{Requests: of.Spec.Capacity},
	}}
	if c.namespaceDeleted(ctx, s) {
		return errNamespaceDeleted
	}
	if _, err := ensure(ctx, volumes, "PersistentVolume", volume); err != nil {
		return err
	}
	if _, err := ensure(ctx, claims, "PersistentVolumeClaim", claim); err != nil {
		return err
	}
	return c.hastenBinding(ctx, namespace, s.claim)
}

// namespaceDeleted asks by a dry run, which takes no right to read namespaces.
func (c *Cluster) namespaceDeleted(ctx context.Context, s spare) bool {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: s.claim}}
	_, err := c.client.CoreV1().PersistentVolumeClaims(s.owner.Namespace).Create(ctx, claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
