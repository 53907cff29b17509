package helm_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

func TestKeysOutliveTheReleaseAndItsNamespace(t *testing.T) {
	t.Parallel()
	s, namespace := harness.Shared(t), harness.Name("release")
	// A cluster has one CSIDriver and one of each class, and those may be the lab's.
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(chart)))
	require.NoError(t, errors.Join(os.Remove(copied+"/templates/node.yaml"), os.Remove(copied+"/templates/classes.yaml")))
	values := writeFile(t, `{temporal: {address: "127.0.0.1:7233"}, control: {replicas: 0}, cluster: {replicas: 0}, webhook: {enabled: false},
  stowageDefaults: {volumes.enabled: true}}`)
	run := func(program string, args ...string) string {
		outcome := harness.Exec(t, s.Command(context.WithoutCancel(t.Context()), program, append(args, "--namespace", namespace)...))
		require.Zero(t, outcome.ExitCode, outcome.Stderr)
		return outcome.Stdout
	}
	install := func() (keyNamespace string) {
		run("helm", "install", namespace, copied, "--create-namespace", "--skip-crds", "--values", values)
		return run("kubectl", "get", "configmap/stowage-defaults", `--output=jsonpath={.data.volumes\.keyNamespace}`)
	}
	uninstall := func() {
		run("helm", "uninstall", namespace)
		run("kubectl", "delete", "namespace", namespace)
	}
	home := install()
	defer run("kubectl", "delete", "namespace", home, namespace+"-tasks", "--wait=false")
	keys := s.Kube.CoreV1().Secrets(home)
	_, err := keys.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	run("helm", "upgrade", namespace, copied, "--values", values)
	run("helm", "rollback", namespace, "1")

	uninstall()

	assert.Equal(t, home, install())
	defer uninstall()
	_, err = keys.Get(t.Context(), "key", metav1.GetOptions{})
	assert.NoError(t, err)
}
