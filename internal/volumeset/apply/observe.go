package apply

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/k8s"
	"github.com/stowage-dev/stowage/internal/k8s/records"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
)

// Observe reads a set's world, or returns nil if there is no such set.
//
// Makers are read before what they make: the set, its StatefulSet, then the
// Pods and claims. So when a maker is seen gone, all that it made is seen too.
func (c *Cluster) Observe(ctx context.Context, ref api.SetRef) (*setplan.World, error) {
	set, err := k8s.Optional(c.Records.VolumeSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}))
	if set == nil {
		return nil, err
	}
	labelled := metav1.ListOptions{LabelSelector: setplan.Selector(set).String()}
	workload, workloadErr := k8s.Optional(c.Kubernetes.AppsV1().StatefulSets(set.Namespace).Get(ctx, set.Name, metav1.GetOptions{}))
	autoscaler, autoscalerErr := k8s.Optional(c.Kubernetes.AutoscalingV2().HorizontalPodAutoscalers(set.Namespace).Get(ctx, set.Name, metav1.GetOptions{}))
	pods, podsErr := c.Kubernetes.CoreV1().Pods(set.Namespace).List(ctx, labelled)
	revisions := &appsv1.ControllerRevisionList{}
	if records.Deleting(set) {
		revisions, err = c.Kubernetes.AppsV1().ControllerRevisions(set.Namespace).List(ctx, labelled)
	}
	// This has no selector, because a foreign claim in the way has no label.
	claims, claimsErr := c.Kubernetes.CoreV1().PersistentVolumeClaims(set.Namespace).List(ctx, metav1.ListOptions{})
	classes, classesErr := c.Kubernetes.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err := cmp.Or(workloadErr, autoscalerErr, podsErr, err, claimsErr, classesErr); err != nil {
		return nil, fmt.Errorf("observe VolumeSet %s: %w", ref.Name, err)
	}
	world := &setplan.World{
		Set: set, StatefulSet: workload, Autoscaler: autoscaler, Pods: pods.Items, Revisions: revisions.Items, Claims: claims.Items, Expandable: map[string]bool{},
	}
	for _, class := range classes.Items {
		world.Expandable[class.Name] = ptr.Deref(class.AllowVolumeExpansion, false)
	}
	return world, nil
}
