// Package provisioner backs a StorageClass with folders on the lab's first node.
//
// A folder is made before its PV and removed before its PV, and both are named
// after the claim's UID, so any step can be repeated. A claim that is deleted
// while it is being provisioned leaves a PV that Kubernetes marks Released,
// which is then reclaimed like any other.
package provisioner

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// Name is what a StorageClass gives as its provisioner.
const Name = "lab.stowage.dev/directory"

const (
	// Kubernetes sets this on a claim once the claim should be provisioned:
	// with WaitForFirstConsumer, after the scheduler has chosen a node.
	annWantedProvisioner = "volume.kubernetes.io/storage-provisioner"
	annProvisionedBy     = "pv.kubernetes.io/provisioned-by"

	// Every object is seen again this often, which retries whatever failed.
	resyncPeriod = 5 * time.Second
)

// Provisioner makes and removes volumes under Root, on Node.
type Provisioner struct {
	Client kubernetes.Interface
	Node   string
	Root   string
}

// Start serves claims in the background until ctx ends.
func (p Provisioner) Start(ctx context.Context) error {
	factory := informers.NewSharedInformerFactory(p.Client, resyncPeriod)
	core := factory.Core().V1()
	if err := onChange(ctx, core.PersistentVolumeClaims().Informer(), p.provision); err != nil {
		return err
	}
	if err := onChange(ctx, core.PersistentVolumes().Informer(), p.reclaim); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	return nil
}

func onChange[T metav1.Object](ctx context.Context, informer cache.SharedInformer, sync func(context.Context, T) error) error {
	handle := func(obj any) {
		object := obj.(T)
		if err := sync(ctx, object); err != nil {
			slog.WarnContext(ctx, "the provisioner will retry", "name", object.GetName(), "error", err)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    handle,
		UpdateFunc: func(_, obj any) { handle(obj) },
	})
	return err
}

func (p Provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Annotations[annWantedProvisioner] != Name || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil {
		return nil
	}
	class, err := p.Client.StorageV1().StorageClasses().Get(ctx, ptr.Deref(claim.Spec.StorageClassName, ""), metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the claim's StorageClass: %w", err)
	}
	volume := p.volumeFor(claim, ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete))
	dir := volume.Spec.HostPath.Path
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// fsGroup does not apply to a hostPath, so the mode must let any user write.
	if err := os.Chmod(dir, 0o777); err != nil {
		return err
	}
	_, err = p.Client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create PV %s: %w", volume.Name, err)
	}
	return nil
}

func (p Provisioner) volumeFor(claim *corev1.PersistentVolumeClaim, reclaim corev1.PersistentVolumeReclaimPolicy) *corev1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{annProvisionedBy: Name}},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      claim.Spec.Resources.Requests,
			StorageClassName:              ptr.Deref(claim.Spec.StorageClassName, ""),
			PersistentVolumeReclaimPolicy: reclaim,
			ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: filepath.Join(p.Root, name)},
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{p.Node}},
				}}},
			}},
		},
	}
}

func (p Provisioner) reclaim(ctx context.Context, volume *corev1.PersistentVolume) error {
	if volume.Annotations[annProvisionedBy] != Name ||
		volume.Status.Phase != corev1.VolumeReleased ||
		volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	// The path comes from the name, not the spec, so it cannot lie outside Root.
	if err := os.RemoveAll(filepath.Join(p.Root, volume.Name)); err != nil {
		return err
	}
	options := metav1.NewPreconditionDeleteOptions(string(volume.UID))
	err := p.Client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, *options)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete PV %s: %w", volume.Name, err)
	}
	return nil
}
