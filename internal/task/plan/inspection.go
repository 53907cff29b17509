package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	// LabelInspectedFor names the task that first needed a Job that inspects an image. Other tasks may wait for it too.
	LabelInspectedFor = "stowage.dev/inspected-for"

	digestPrefix = "sha256:"
	// With these, Kubernetes removes an inspection that every task has abandoned.
	inspectionDeadlineSeconds, inspectionTTLSeconds = 3600, 300
)

// InspectionJob returns a Job that lists what the image of an executor holds. Only a node can: the image may be private, or on
// the nodes alone. Its Pod is placed and run as the executor's is, with none of its volumes and no request but the worker's.
func InspectionJob(job, worker *batchv1.Job, executor corev1.Container) *batchv1.Job {
	d, main := derive(job, ""), workerContainer(worker)
	task := d.Labels[api.LabelTaskID]
	for _, labels := range []map[string]string{d.Labels, d.Spec.Template.Labels} {
		// It is no task's object, so no sweep looks at it. The chart's NetworkPolicy selects Pods by the first label.
		labels[api.LabelTaskID], labels[LabelInspectedFor] = "inspection", task
		delete(labels, api.LabelInstallation)
		delete(labels, api.LabelWorkerUID)
	}
	d.Spec.ActiveDeadlineSeconds, d.Spec.TTLSecondsAfterFinished = new(int64(inspectionDeadlineSeconds)), new(int32(inspectionTTLSeconds))
	pod, shared := d.pod(), []corev1.VolumeMount{sharedMount()}
	pod.Volumes, pod.ResourceClaims, pod.Resources, pod.TopologySpreadConstraints = []corev1.Volume{sharedEmptyDir()}, nil, nil, nil
	if pod.Affinity != nil {
		pod.Affinity.PodAffinity, pod.Affinity.PodAntiAffinity = nil, nil
	}
	// Kubernetes may add these to a Pod that asks for a GPU, and the cluster may have no other nodes.
	for _, name := range slices.Sorted(maps.Keys(executor.Resources.Limits)) {
		if strings.Contains(string(name), "/") {
			pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		}
	}
	pod.InitContainers = []corev1.Container{{
		Name: "stowage-install", Image: main.Image, ImagePullPolicy: main.ImagePullPolicy, SecurityContext: main.SecurityContext,
		Resources: *main.Resources.DeepCopy(), VolumeMounts: shared, Command: []string{protocol.Program, string(protocol.VerbInstall)},
	}}
	pod.Containers = []corev1.Container{{
		Name: executor.Name, Image: executor.Image, ImagePullPolicy: executor.ImagePullPolicy, SecurityContext: executor.SecurityContext,
		Resources: *main.Resources.DeepCopy(), VolumeMounts: shared, Command: []string{path.Join(shared[0].MountPath, protocol.Program), string(protocol.VerbInspect)},
	}}
	// Tasks that would make the same Pod share one.
	named := pod.DeepCopy()
	named.Containers[0].Name = ""
	d.Name = "stowage-inspect-" + fingerprint(named)
	return &d.Job
}

// InspectionKey names the answer of an InspectionJob for an image, which is a reference or a digest. What a user may write depends on who that is.
func InspectionKey(inspection *batchv1.Job, image string) string {
	pod := &inspection.Spec.Template.Spec
	if digest := DigestOf(image); digest != "" {
		image = digest
	}
	return fingerprint(struct {
		Namespace, Image string
		Pod              corev1.PodSecurityContext
		Container        corev1.SecurityContext
	}{
		inspection.Namespace, image,
		// A stored Job has an empty context where a planned one has none.
		ptr.Deref(pod.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(pod.Containers[0].SecurityContext, corev1.SecurityContext{}),
	})
}

func fingerprint[T any](value T) string {
	encoded, _ := json.Marshal(value) // Kubernetes objects always encode.
	return fmt.Sprintf("%.12x", sha256.Sum256(encoded))
}

// DigestOf returns the digest in an image reference or a container's imageID, or "".
func DigestOf(image string) string {
	_, hex, found := strings.Cut(image, digestPrefix)
	if !found || len(hex) != 2*sha256.Size {
		return ""
	}
	return digestPrefix + hex
}

// Pin returns a reference that always names the image with an imageID. It returns the reference as it is if the
// node knows the image by the digest of another repository, which the task may be unable to pull.
func Pin(reference, imageID string) string {
	if _, bare, found := strings.Cut(imageID, "://"); found {
		imageID = bare // Docker puts a scheme in front.
	}
	digest := DigestOf(imageID)
	switch {
	case digest == "" || DigestOf(reference) != "":
		return reference
	case imageID == digest:
		return digest // The image came from no registry, and the runtime knows it by its ID.
	}
	asked, askedErr := name.ParseReference(reference)
	ran, ranErr := name.ParseReference(imageID)
	if askedErr != nil || ranErr != nil || asked.Context().Name() != ran.Context().Name() {
		return reference
	}
	return reference + "@" + digest
}
