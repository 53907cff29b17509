package upgrade

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/internal/k8s/records"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab/storagehost"
)

// site is the lab's installation, as the users of one namespace see it.
type site struct {
	*harness.Stowage
	host    *storagehost.Host
	records *records.Client
}

func seizeLab(t *testing.T) site {
	t.Helper()
	harness.SeizeStorageHost(t)
	s := site{Stowage: harness.Shared(t)}
	var err error
	s.host, err = s.Lab.StorageHost(patient(t))
	require.NoError(t, err)
	s.records, err = records.New(s.REST)
	require.NoError(t, err)
	return s
}

// tenant returns a new namespace, which is deleted after the test.
func (s site) tenant(t *testing.T) site {
	t.Helper()
	s.Stowage = harness.Shared(t)
	s.Namespace = harness.Name("upgrade")
	core := s.Kube.CoreV1()
	_, err := core.Namespaces().Create(patient(t), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, records.IgnoreNotFound(core.Namespaces().Delete(patient(t), s.Namespace, metav1.DeleteOptions{})))
	})
	// Pods need it, and Kubernetes takes a moment to make it.
	s.kubectl(t, "", "wait", "--for=create", "serviceaccount/default", "--timeout=1m")
	return s
}

// patient is harness.Context for code that also runs in a cleanup.
func patient(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually asks less often than the harness does, since the host is emulated.
func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, harness.Patience, time.Second)
}

// succeed runs a command that must succeed, and returns its output.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	outcome := harness.Exec(t, cmd)
	require.Zero(t, outcome.ExitCode, "%s\n%s%s", cmd, outcome.Stdout, outcome.Stderr)
	return strings.TrimSpace(outcome.Stdout)
}

func (s site) run(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	cmd := s.Command(patient(t), program, args...)
	cmd.Stdin = strings.NewReader(s.Expand(stdin))
	return succeed(t, cmd)
}

// stowage runs the CLI of the build that the lab is running.
func (s site) stowage(t *testing.T, args ...string) string {
	t.Helper()
	return s.run(t, "", "stowage", args...)
}

func (s site) kubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	return s.run(t, stdin, "kubectl", append([]string{"--namespace", s.Namespace}, args...)...)
}

// create makes an object that goes with the namespace.
func (s site) create(t *testing.T, manifest string) {
	t.Helper()
	s.kubectl(t, manifest, "create", "--validate=false", "--filename", "-")
}

// awaitOutput repeats a command until its output contains text.
func (s site) awaitOutput(t *testing.T, text, program string, args ...string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		cmd := s.Command(t.Context(), program, args...)
		output, err := cmd.CombinedOutput()
		require.NoError(c, err, "%s\n%s", cmd, output)
		assert.Contains(c, string(output), text, "%s", cmd)
	})
}

// awaitField waits until a JSONPath of an object, such as "pod/name", contains text.
func (s site) awaitField(t *testing.T, object, path, text string) {
	t.Helper()
	s.awaitOutput(t, text, "kubectl", "get", "--namespace", s.Namespace, object, "--output=jsonpath={"+path+"}")
}

// sh runs a script on the storage host.
func (s site) sh(t *testing.T, script string) string {
	t.Helper()
	output, err := s.host.Run(patient(t), "sh", "-ec", script)
	require.NoError(t, err)
	return strings.TrimSpace(output)
}

// inPod runs a script in a Pod.
func (s site) inPod(t *testing.T, pod, script string) string {
	t.Helper()
	return s.kubectl(t, "", "exec", pod, "--", "sh", "-ec", script)
}

// reportOnFailure logs the state of the lab before earlier cleanups change it.
func (s site) reportOnFailure(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		var report strings.Builder
		for _, argv := range [][]string{
			{"kubectl", "get", "--all-namespaces", "volumes,snapshots,volumesets,pvc,jobs,pods"},
			{"kubectl", "get", "storagenodes,pv,volumeattachments"},
			{"kubectl", "get", "--namespace", s.Namespace, "events"},
			{"temporal", "workflow", "list", "--query", running},
		} {
			output, _ := s.Command(patient(t), argv[0], argv[1:]...).CombinedOutput() // The output holds any error.
			fmt.Fprintf(&report, "$ %s\n%s\n", strings.Join(argv, " "), output)
		}
		t.Logf("the lab's logs are in .lab/logs, and it holds:\n%s", &report)
	})
}
