// Package plan decides what to do about a VolumeSet. Plan is a pure
// function of what was observed, and remembers nothing, so a set recovers from
// a crash at any point by being observed again.
//
// A plan holds only steps that are safe in the world as it was seen. Where
// order matters, the later step is left for the plan that sees the earlier one
// done. That is how the finalizer precedes the StatefulSet, the Pods' end
// precedes their claims', and a raised size precedes a new replica.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

// World is what was observed of a set's namespace. It may hold other parties'
// objects: telling them apart is this package's job.
type World struct {
	Set *v1alpha1.VolumeSet
	// StatefulSet and Autoscaler are those with the set's name, or nil.
	StatefulSet *appsv1.StatefulSet
	Autoscaler  *autoscalingv2.HorizontalPodAutoscaler
	Pods        []corev1.Pod
	Revisions   []appsv1.ControllerRevision
	Claims      []corev1.PersistentVolumeClaim
	// Expandable holds the StorageClasses that allow expansion.
	Expandable map[string]bool
}

// claim is a claim that one of the set's replicas would mount.
type claim struct {
	*corev1.PersistentVolumeClaim
	volume  v1alpha1.SetVolume
	ordinal int32
	// objection says why the claim is not the set's, and is empty if it is.
	objection string
}

// claims sorts the claims that have the set's names into its own and others',
// each by ordinal. A name alone proves nothing: volume "a" of set "b-c" and
// volume "a-b" of set "c" share theirs.
func (w World) claims() (own, foreign []claim) {
	for i := range w.Claims {
		for _, volume := range w.Set.Spec.Storage.Volumes {
			ordinal, named := ordinalOf(w.Claims[i].Name, volume.Name+"-"+w.Set.Name)
			if !named {
				continue
			}
			c := claim{PersistentVolumeClaim: &w.Claims[i], volume: volume, ordinal: ordinal}
			if c.objection = w.objection(c); c.objection == "" {
				own = append(own, c)
			} else {
				foreign = append(foreign, c)
			}
		}
	}
	byOrdinal := func(a, b claim) int { return cmp.Or(cmp.Compare(a.ordinal, b.ordinal), cmp.Compare(a.Name, b.Name)) }
	slices.SortFunc(own, byOrdinal)
	slices.SortFunc(foreign, byOrdinal)
	return own, foreign
}

func (w World) objection(c claim) string {
	class := w.Set.Spec.Storage.StorageClass
	switch {
	case c.Labels[api.LabelSet] != w.Set.Name || c.Labels[api.LabelSetVolume] != c.volume.Name:
		return "its labels do not show it to be this set's"
	case metav1.GetControllerOf(c) != nil:
		return "it is controlled by a " + metav1.GetControllerOf(c).Kind
	case class != "" && class != c.class():
		return fmt.Sprintf("it has the class %q, not %q", c.class(), class)
	}
	return ""
}

func (c claim) class() string { return ptr.Deref(c.Spec.StorageClassName, "") }

// pods returns the set's Pods by ordinal. One with no controller is between
// two of the set's StatefulSets.
func (w World) pods() map[int32]*corev1.Pod {
	pods := map[int32]*corev1.Pod{}
	for i := range w.Pods {
		pod := &w.Pods[i]
		ordinal, named := ordinalOf(pod.Name, w.Set.Name)
		owner := metav1.GetControllerOf(pod)
		tended := owner == nil || owner.Kind == "StatefulSet" && owner.Name == w.Set.Name
		if named && tended && pod.Labels[api.LabelSet] == w.Set.Name {
			pods[ordinal] = pod
		}
	}
	return pods
}

// ordinalOf reads a name that a StatefulSet would write, so "db-01" has no ordinal.
func ordinalOf(name, stem string) (int32, bool) {
	suffix, found := strings.CutPrefix(name, stem+"-")
	ordinal, err := strconv.ParseUint(suffix, 10, 31)
	return int32(ordinal), found && err == nil && strconv.FormatUint(ordinal, 10) == suffix
}

func leaving(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

func sizeOf(workload *appsv1.StatefulSet) int32 { return ptr.Deref(workload.Spec.Replicas, 1) }

// heeded reports whether Kubernetes has acted on a StatefulSet's latest spec.
func heeded(workload *appsv1.StatefulSet) bool {
	return workload.Status.ObservedGeneration >= workload.Generation
}
