package storage

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// claim is a PersistentVolumeClaim. more holds further fields of its spec.
func claim(name, class, size string, more ...string) string {
	access := "ReadWriteOnce"
	if class == "stowage-nfs" {
		access = "ReadWriteMany"
	}
	return fmt.Sprintf(`apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s}
spec: {storageClassName: %s, accessModes: [%s], resources: {requests: {storage: %s}}, %s}`, name, class, access, size, strings.Join(more, ", "))
}

func fromSnapshot(name string) string {
	return "dataSourceRef: {apiGroup: stowage.dev, kind: Snapshot, name: " + name + "}"
}

func fromClaim(name string) string {
	return "dataSource: {kind: PersistentVolumeClaim, name: " + name + "}"
}

// class makes a StorageClass for the test. fields holds all but its provisioner.
func (n *tenant) class(fields string) string {
	n.t.Helper()
	name := harness.Name("zfs")
	n.Apply(n.t, fmt.Sprintf("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: %s}\nprovisioner: %s\n%s", name, api.Driver, fields))
	return name
}

// attributesClass makes a VolumeAttributesClass for the test.
func (n *tenant) attributesClass(compression string) string {
	n.t.Helper()
	name := harness.Name("zfs")
	n.Apply(n.t, fmt.Sprintf("apiVersion: storage.k8s.io/v1\nkind: VolumeAttributesClass\nmetadata: {name: %s}\ndriverName: %s\nparameters: {compression: %s}",
		name, api.Driver, compression))
	return name
}

// pod is an idle Pod that has each claim at /NAME, or if its name starts with
// "raw", as the device /dev/NAME.
func (n *tenant) pod(name string, claims ...string) *corev1.Pod {
	container := corev1.Container{Name: "main", Image: n.Lab.Image, Command: []string{"sleep", "86400"}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		// On the emulated host, a network of its own would cost each Pod seconds.
		Spec: corev1.PodSpec{HostNetwork: true, AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(1))},
	}
	for _, claim := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
		if strings.HasPrefix(claim, "raw") {
			container.VolumeDevices = append(container.VolumeDevices, corev1.VolumeDevice{Name: claim, DevicePath: "/dev/" + claim})
		} else {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: claim, MountPath: "/" + claim})
		}
	}
	pod.Spec.Containers = []corev1.Container{container}
	return pod
}

func (n *tenant) createPods(pods ...*corev1.Pod) {
	n.t.Helper()
	for _, pod := range pods {
		_, err := n.Kube.CoreV1().Pods(n.Namespace).Create(n.ctx(), pod, metav1.CreateOptions{})
		require.NoError(n.t, err)
	}
}

// start creates Pods, and waits until they run.
func (n *tenant) start(pods ...*corev1.Pod) {
	n.t.Helper()
	n.createPods(pods...)
	for _, pod := range pods {
		n.awaitRunning(pod.Name)
	}
}

func (n *tenant) awaitRunning(name string) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		current, err := n.Kube.CoreV1().Pods(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, corev1.PodRunning, current.Status.Phase)
	})
}

func (n *tenant) deletePods(names ...string) {
	n.t.Helper()
	for _, name := range names {
		require.NoError(n.t, n.Kube.CoreV1().Pods(n.Namespace).Delete(n.ctx(), name, metav1.DeleteOptions{}))
	}
}

func (n *tenant) try(pod, script string) harness.Outcome {
	n.t.Helper()
	return n.kubectl("", "exec", pod, "--", "sh", "-ec", script)
}

// in runs a script in a Pod.
func (n *tenant) in(pod, script string) string {
	n.t.Helper()
	return n.succeeded(n.try(pod, script))
}

// awaitClaim returns a claim once check holds of it.
func (n *tenant) awaitClaim(name string, check func(*assert.CollectT, *corev1.PersistentVolumeClaim)) (claim *corev1.PersistentVolumeClaim) {
	n.t.Helper()
	n.eventually(func(c *assert.CollectT) {
		var err error
		claim, err = n.Kube.CoreV1().PersistentVolumeClaims(n.Namespace).Get(n.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		check(c, claim)
	})
	return claim
}

func (n *tenant) awaitBound(name string) *corev1.PersistentVolumeClaim {
	n.t.Helper()
	return n.awaitClaim(name, func(c *assert.CollectT, claim *corev1.PersistentVolumeClaim) {
		assert.Equal(c, corev1.ClaimBound, claim.Status.Phase)
	})
}

// provisioned waits for a claim to bind, and returns the volume that was made for it.
func (n *tenant) provisioned(name string) *v1alpha1.Volume {
	n.t.Helper()
	return n.volume(api.ProvisionedVolume(v1alpha1.RefTo(n.awaitBound(name))).Name)
}

func (n *tenant) resizeClaim(name, size string) {
	n.t.Helper()
	n.patchClaim(name, `{"spec": {"resources": {"requests": {"storage": "`+size+`"}}}}`)
}

func hasCapacity(size string) func(*assert.CollectT, *corev1.PersistentVolumeClaim) {
	return func(c *assert.CollectT, claim *corev1.PersistentVolumeClaim) {
		assert.Equal(c, size, claim.Status.Capacity.Storage().String(), "%+v", claim.Status)
	}
}

func (n *tenant) deleteClaim(name string) {
	n.t.Helper()
	require.NoError(n.t, n.Kube.CoreV1().PersistentVolumeClaims(n.Namespace).Delete(n.ctx(), name, metav1.DeleteOptions{}))
}
