//go:build livelab

// Package live checks what the lab promises its users, against a running lab.
package live

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/stowage-dev/stowage/tests/lab"
)

// fixture is the lab, and a namespace in it that belongs to one test.
type fixture struct {
	*lab.Env
	t         *testing.T
	core      typedcorev1.CoreV1Interface
	namespace string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	env, err := lab.Attach()
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", env.Kubeconfig)
	require.NoError(t, err)
	config.QPS, config.Burst = 100, 100
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)

	core := client.CoreV1()
	namespace, err := core.Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "live-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, core.Namespaces().Delete(context.WithoutCancel(t.Context()), namespace.Name, metav1.DeleteOptions{}))
	})

	f := &fixture{Env: env, t: t, core: core, namespace: namespace.Name}
	f.eventually(func(c *assert.CollectT) {
		_, err := core.ServiceAccounts(f.namespace).Get(t.Context(), "default", metav1.GetOptions{})
		assert.NoError(c, err)
	})
	return f
}

func (f *fixture) eventually(check func(*assert.CollectT)) {
	f.t.Helper()
	require.EventuallyWithT(f.t, check, time.Minute, 100*time.Millisecond)
}

// start creates a Pod that runs script, with any volume mounted at /mnt.
func (f *fixture) start(name, image, script string, volume *corev1.VolumeSource) {
	f.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(1)),
			Containers:                    []corev1.Container{{Name: "main", Image: image, Command: []string{"sh", "-ec", script}}},
		},
	}
	if volume != nil {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: *volume}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/mnt"}}
	}
	_, err := f.core.Pods(f.namespace).Create(f.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(f.t, err)
}

// await waits until the state of the named Pod's container passes check.
func (f *fixture) await(name string, check func(*assert.CollectT, corev1.ContainerState)) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		pod, err := f.core.Pods(f.namespace).Get(f.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		require.NotEmpty(c, pod.Status.ContainerStatuses)
		check(c, pod.Status.ContainerStatuses[0].State)
	})
}

// run runs script in a Pod named "run" until it exits, and returns its output.
func (f *fixture) run(image, script string, volume *corev1.VolumeSource) string {
	f.t.Helper()
	f.start("run", image, script, volume)
	var exitCode int32
	f.await("run", func(c *assert.CollectT, state corev1.ContainerState) {
		require.NotNil(c, state.Terminated, "%v", state)
		exitCode = state.Terminated.ExitCode
	})
	output, err := f.core.Pods(f.namespace).GetLogs("run", &corev1.PodLogOptions{}).DoRaw(f.t.Context())
	require.NoError(f.t, err)
	require.Zero(f.t, exitCode, "%s", output)
	return string(output)
}
