// Package helm_test installs the chart on the lab, where Stowage's own
// processes run as Pods under the chart's accounts.
package helm_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

const (
	checkout = "../../.."
	chart    = checkout + "/deploy/helm/stowage"
)

// frugal lets several releases fit on a small node.
const frugal = `
control: &small {replicas: 1, resources: {requests: {cpu: 1m}}}
cluster: *small
server: *small
webhook: *small
`

const labTemporal = `
temporal: {address: "${TEMPORAL}", namespace: "${NAMESPACE}"}
`

// release is the chart in a namespace of its own, which enforces the restricted
// Pod Security level. Its commands address that namespace.
type release struct {
	*harness.Stowage
	// tasks addresses the namespace in which its tasks run, ${NAMESPACE} in values.
	tasks *harness.Stowage
	// values holds the YAML of each file of values. A later one wins.
	values []string
}

// newRelease makes the namespaces, and removes all after the test.
func newRelease(t *testing.T) *release {
	t.Helper()
	tasks := harness.Install(t, harness.Options{Stopped: true}).Stowage
	own := *tasks
	own.Namespace += "-system"
	r := &release{Stowage: &own, tasks: tasks}
	_, err := r.Kube.CoreV1().Namespaces().Create(harness.Context(t), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: r.Namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { r.remove(t) })

	repository, tag, _ := strings.Cut(r.Lab.StowageImage, ":")
	r.values = []string{frugal, fmt.Sprintf("image: {repository: %s, tag: %s}", repository, tag)}
	return r
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

// deploy installs or upgrades the release with more values, waits until it is
// ready, and returns its notes. The CRDs belong to the whole cluster, and so to no test.
func (r *release) deploy(t *testing.T, values ...string) string {
	t.Helper()
	r.values = append(r.values, values...)
	args := []string{"upgrade", "--install", "trial", chart, "--skip-crds", "--wait", "--timeout", harness.Patience.String()}
	for _, text := range r.values {
		text = strings.ReplaceAll(r.tasks.Expand(text), "${TEMPORAL}", r.Lab.PodTemporalAddress)
		// The flag is a comma-separated list, and a test's folder is named after the test.
		args = append(args, "--values", `"`+writeFile(t, text)+`"`)
	}
	return r.run(t, "helm", args...)
}

// run runs helm or kubectl in the release's namespace, and requires success.
func (r *release) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	outcome := harness.Exec(t, r.Command(harness.Context(t), program, append([]string{"--namespace", r.Namespace}, args...)...))
	require.Zero(t, outcome.ExitCode, "%s %v:\n%s%s", program, args, outcome.Stdout, outcome.Stderr)
	return outcome.Stdout
}

func (r *release) remove(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), harness.Patience)
	defer cancel()
	if t.Failed() {
		for _, args := range []string{"get pods,events", "logs --selector app.kubernetes.io/name=stowage --prefix --tail 15"} {
			outcome := harness.Exec(t, r.Command(ctx, "kubectl", append(strings.Fields(args), "--namespace", r.Namespace)...))
			t.Log(outcome.Stdout, outcome.Stderr)
		}
	}
	outcome := harness.Exec(t, r.Command(ctx, "helm", "uninstall", "trial", "--ignore-not-found", "--namespace", r.Namespace))
	assert.Zero(t, outcome.ExitCode, outcome.Stderr)
	outcome = harness.Exec(t, r.Command(ctx, "kubectl", "delete", "namespace", "--ignore-not-found", "--wait=false", r.Namespace, r.Namespace+"-tasks"))
	assert.Zero(t, outcome.ExitCode, outcome.Stderr)
}

// pods returns a component's Pods, but for those that are stopping.
func (r *release) pods(t require.TestingT, component string) []corev1.Pod {
	list, err := r.Kube.CoreV1().Pods(r.Namespace).List(context.Background(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
	require.NoError(t, err)
	var pods []corev1.Pod
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

// lives names the processes of some components. A restart changes the name.
func (r *release) lives(t *testing.T, components ...string) []string {
	t.Helper()
	var lives []string
	for _, component := range components {
		for _, pod := range r.pods(t, component) {
			lives = append(lives, pod.Status.ContainerStatuses[0].ContainerID)
		}
	}
	return lives
}
