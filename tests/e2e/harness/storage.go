package harness

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/tests/lab"
)

// ShareStorageHost keeps any test that would disrupt the storage host, in this
// package or another, waiting until this one has ended.
func ShareStorageHost(t *testing.T) {
	t.Helper()
	lockStorageHost(t, syscall.LOCK_SH)
}

// SeizeStorageHost waits until no other test uses the storage host, and keeps it so.
func SeizeStorageHost(t *testing.T) {
	t.Helper()
	lockStorageHost(t, syscall.LOCK_EX)
}

// SampleOften has the lab's agents report, and be missed, sooner until the test
// ends. Only a host that is seized has the time to spare.
func SampleOften(t *testing.T) {
	t.Helper()
	s := Shared(t)
	set := func(settings map[string]string) {
		overrides := corev1ac.ConfigMap(config.OverridesConfigMap, s.Namespace).WithData(settings)
		_, err := s.Kube.CoreV1().ConfigMaps(s.Namespace).Apply(context.WithoutCancel(t.Context()), overrides,
			metav1.ApplyOptions{FieldManager: "sample-often", Force: true})
		require.NoError(t, err)
	}
	t.Cleanup(func() { set(nil) })
	set(map[string]string{"volumes.inventoryInterval": "5s", "volumes.offlineAfter": "30s"})
}

func lockStorageHost(t *testing.T, how int) {
	t.Helper()
	env, err := lab.Attach()
	require.NoError(t, err)
	lock, err := os.OpenFile(filepath.Join(filepath.Dir(env.Files), "storage-host.lock"), os.O_CREATE|os.O_RDONLY, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	require.NoError(t, syscall.Flock(int(lock.Fd()), how))
}
