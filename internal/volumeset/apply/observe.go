package apply

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	setplan "github.com/stowage-dev/stowage/internal/volumeset/plan"
)

// Observe reads a set's world, or returns nil if there is no such set.
//
// Makers are read before what they make: the set, its StatefulSet, then the
// Pods and claims. So when a maker is seen gone, all that it made is seen too.
func (c *Cluster) Observe(ctx context.Context, ref api.SetRef) (*setplan.World, error) {
	set, err := optional(c.records.VolumeSets(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}))
	if err != nil {
		return nil, fmt.Errorf("get VolumeSet %s: %w", ref.Name, err)
	}
	if set == nil {
		return nil, nil
	}
	world := &setplan.World{Set: set}
	for _, read := range []func(context.Context, *setplan.World) error{c.readControllers, c.readPods, c.readClaims, c.readClasses} {
		if err := read(ctx, world); err != nil {
			return nil, fmt.Errorf("observe VolumeSet %s: %w", ref.Name, err)
		}
	}
	return world, nil
}

func (c *Cluster) readControllers(ctx context.Context, w *setplan.World) (err error) {
	w.StatefulSet, err = optional(c.kube.AppsV1().StatefulSets(w.Set.Namespace).Get(ctx, w.Set.Name, metav1.GetOptions{}))
	if err != nil {
		return err
	}
	w.Autoscaler, err = optional(c.kube.AutoscalingV2().HorizontalPodAutoscalers(w.Set.Namespace).Get(ctx, w.Set.Name, metav1.GetOptions{}))
	return err
}

func (c *Cluster) readPods(ctx context.Context, w *setplan.World) error {
	labelled := metav1.ListOptions{LabelSelector: setplan.Selector(w.Set).String()}
	pods, err := c.kube.CoreV1().Pods(w.Set.Namespace).List(ctx, labelled)
	if err != nil {
		return err
	}
	w.Pods = pods.Items
	if w.Set.DeletionTimestamp == nil {
		return nil
	}
	revisions, err := c.kube.AppsV1().ControllerRevisions(w.Set.Namespace).List(ctx, labelled)
	if err != nil {
		return err
	}
	w.Revisions = revisions.Items
	return nil
}

// readClaims uses no selector, because a foreign claim in the way has no label.
func (c *Cluster) readClaims(ctx context.Context, w *setplan.World) error {
	claims, err := c.kube.CoreV1().PersistentVolumeClaims(w.Set.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	w.Claims = claims.Items
	return nil
}

func (c *Cluster) readClasses(ctx context.Context, w *setplan.World) error {
	classes, err := c.kube.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	w.Expandable = map[string]bool{}
	for _, class := range classes.Items {
		w.Expandable[class.Name] = ptr.Deref(class.AllowVolumeExpansion, false)
	}
	return nil
}
