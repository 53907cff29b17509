package harness

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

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

func lockStorageHost(t *testing.T, how int) {
	t.Helper()
	env, err := lab.Attach()
	require.NoError(t, err)
	lock, err := os.OpenFile(filepath.Join(filepath.Dir(env.Files), "storage-host.lock"), os.O_CREATE|os.O_RDONLY, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	require.NoError(t, syscall.Flock(int(lock.Fd()), how))
}
