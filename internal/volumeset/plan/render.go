package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/internal/k8s/ownership"
	"github.com/stowage-dev/stowage/internal/strict"
)

const (
	templatePath fault.Path = "spec.template"

	defaultCPUUtilization = 80
)

// Selector returns the labels that a set's objects carry.
func Selector(set *v1alpha1.VolumeSet) labels.Set { return labels.Set{api.LabelSet: set.Name} }

// StatefulSet returns a set's StatefulSet, or the faults of its template.
//
// Kubernetes' own retention policy stays at Retain. It works through owner
// references, by which retiring a StatefulSet could cost the data.
func StatefulSet(set *v1alpha1.VolumeSet, replicas int32) (*appsv1.StatefulSet, error) {
	// Sorted, so that reordering the volumes restarts nothing.
	volumes := slices.SortedFunc(slices.Values(set.Spec.Storage.Volumes), func(a, b v1alpha1.SetVolume) int { return cmp.Compare(a.Name, b.Name) })
	template, err := podTemplate(set, volumes)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(template)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", templatePath, err)
	}
	digest := sha256.Sum256(encoded)
	workload := &appsv1.StatefulSet{
		ObjectMeta: dependent(set),
		Spec: appsv1.StatefulSetSpec{
			Replicas:    &replicas,
			Selector:    &metav1.LabelSelector{MatchLabels: Selector(set)},
			ServiceName: set.Name,
			Template:    template,
			// In order, replicas that need a quorum to be ready would never
			// start, and unready ones would hold up a suspension.
			PodManagementPolicy: appsv1.ParallelPodManagement,
		},
	}
	// Defaulting keeps a stored template from ever equalling the one that was sent.
	workload.Annotations = map[string]string{api.AnnotationSetTemplate: hex.EncodeToString(digest[:16])}
	for _, volume := range volumes {
		workload.Spec.VolumeClaimTemplates = append(workload.Spec.VolumeClaimTemplates, claimTemplate(set, volume))
	}
	return workload, nil
}

func podTemplate(set *v1alpha1.VolumeSet, volumes []v1alpha1.SetVolume) (corev1.PodTemplateSpec, error) {
	var template corev1.PodTemplateSpec
	if len(set.Spec.Template.Raw) > 0 {
		if faults := strict.Decode(set.Spec.Template.Raw, &template, strict.At(templatePath)); len(faults) > 0 {
			return template, faults
		}
	}
	var faults fault.List
	pod, path := &template.Spec, templatePath.Field("spec")
	if len(pod.Containers) == 0 {
		faults.Add(path.Field("containers"), "must list at least one container")
	}
	for _, volume := range volumes {
		if i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }); i >= 0 {
			faults.Add(path.Field("volumes").Index(i), "%q is also in spec.storage.volumes, which adds it for you", volume.Name)
		}
		mount(pod.InitContainers, volume)
		mount(pod.Containers, volume)
	}
	// Stowage creates the StatefulSet, so the admission webhook would trust these.
	encoded, err := json.Marshal(template)
	if err != nil {
		return template, err
	}
	forged, err := ownership.In(templatePath, encoded)
	if err != nil {
		return template, err
	}
	for _, at := range forged {
		faults.Add(at, "marks what a task owns; remove it")
	}
	template.Labels = labels.Merge(template.Labels, Selector(set))
	return template, faults.Err()
}

func mount(containers []corev1.Container, volume v1alpha1.SetVolume) {
	for i := range containers {
		mounts := &containers[i].VolumeMounts
		if !slices.ContainsFunc(*mounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
			*mounts = append(*mounts, corev1.VolumeMount{Name: volume.Name, MountPath: volume.MountPath})
		}
	}
}

func claimTemplate(set *v1alpha1.VolumeSet, volume v1alpha1.SetVolume) corev1.PersistentVolumeClaim {
	template := corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: volume.Name, Labels: labels.Set{api.LabelSet: set.Name, api.LabelSetVolume: volume.Name}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: volume.Size}},
		},
	}
	if class := set.Spec.Storage.StorageClass; class != "" {
		template.Spec.StorageClassName = &class
	}
	return template
}

// largeEnough accepts more than was asked for: the API server or a webhook may
// round up, and would do so to every successor too.
func largeEnough(have, want *appsv1.StatefulSet) bool {
	return slices.EqualFunc(have.Spec.VolumeClaimTemplates, want.Spec.VolumeClaimTemplates, func(a, b corev1.PersistentVolumeClaim) bool {
		return a.Name == b.Name && a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage()) >= 0
	})
}

// Autoscaler returns a set's HorizontalPodAutoscaler, which scales up to most.
func Autoscaler(set *v1alpha1.VolumeSet, most int32) *autoscalingv2.HorizontalPodAutoscaler {
	autoscaler := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: dependent(set)}
	Tune(autoscaler, set, most)
	return autoscaler
}

// Tune sets the fields of an autoscaler that the set decides. Its behavior is left to the user.
func Tune(autoscaler *autoscalingv2.HorizontalPodAutoscaler, set *v1alpha1.VolumeSet, most int32) {
	scaling, spec := set.Spec.Autoscaling, &autoscaler.Spec
	spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: set.Name}
	spec.MinReplicas, spec.MaxReplicas = new(min(max(scaling.MinReplicas, 1), most)), most
	spec.Metrics = []autoscalingv2.MetricSpec{{
		Type: autoscalingv2.ResourceMetricSourceType,
		Resource: &autoscalingv2.ResourceMetricSource{Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{
			Type:               autoscalingv2.UtilizationMetricType,
			AverageUtilization: new(cmp.Or(scaling.TargetCPUUtilization, defaultCPUUtilization)),
		}},
	}}
}

// dependent returns the metadata of an object that the set controls. By the
// owner reference, one that is created late, after the set has gone, is collected.
func dependent(set *v1alpha1.VolumeSet) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: set.Namespace, Name: set.Name, Labels: Selector(set),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, v1alpha1.GroupVersion.WithKind(v1alpha1.SetKind))},
	}
}
