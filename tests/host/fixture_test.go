package host_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

const (
	mib = 1 << 20

	patience = 2 * time.Minute
	poll     = 250 * time.Millisecond
)

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

func command(argv ...string) (string, error) {
	output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, output)
	}
	return strings.TrimSpace(string(output)), err
}

// sh runs a script as an administrator would, behind Stowage's back.
func sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	output, err := command("sh", "-ec", fmt.Sprintf(format, args...))
	require.NoError(t, err)
	return output
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, check()) }, patience, poll)
}

// testPool is a pool on a sparse file.
type testPool struct {
	*zfs.Pool
	guid, file, root string
}

func createPool(name string) (*testPool, error) {
	pool := &testPool{file: filepath.Join("/var/tmp", unique(name)+".img"), root: "/srv/" + name}
	var err error
	pool.guid, err = command("sh", "-ec", `truncate -s 4G "$1"; zpool create -m "$2" "$0" "$1"; zpool list -Ho guid "$0"`,
		name, pool.file, pool.root)
	if err != nil {
		return nil, err
	}
	pool.Pool, err = zfs.NewHost(pool.guid).Open(context.Background(), pool.guid)
	return pool, err
}

// destroy waits for the NFS server, which holds a filesystem for a moment after its export.
func (p *testPool) destroy() error {
	deadline := time.Now().Add(patience)
	for {
		_, err := command("zpool", "destroy", "-f", p.Name())
		if err == nil || time.Now().After(deadline) {
			return errors.Join(err, os.Remove(p.file))
		}
		// Each try moves the export cache's clock on, and it frees nothing until time has caught up.
		_, _ = command("sh", "-c", `until sleep 1; [ "$(cat /proc/net/rpc/nfsd.export/flush)" -lt "$(date +%s)" ]; do :; done; exportfs -f`)
	}
}

func specOf(kind zfs.Kind, size int64) zfs.VolumeSpec {
	name := unique("v")
	return zfs.VolumeSpec{Name: name, Ownership: zfs.Ownership{UID: "uid-" + name}, Kind: kind, Size: size}
}

func create(t *testing.T, spec zfs.VolumeSpec) zfs.Dataset {
	t.Helper()
	volume, err := shared.CreateVolume(t.Context(), spec)
	require.NoError(t, err)
	return volume
}

func snapshot(t *testing.T, volume zfs.Dataset) zfs.Dataset {
	t.Helper()
	name := unique("s")
	taken, err := shared.CreateSnapshot(t.Context(), ref(t, volume), name, zfs.Ownership{UID: "uid-" + name})
	require.NoError(t, err)
	return taken
}

func clone(t *testing.T, source zfs.Dataset, spec zfs.VolumeSpec) zfs.Dataset {
	t.Helper()
	cloned, err := shared.Clone(t.Context(), ref(t, source), spec)
	require.NoError(t, err)
	return cloned
}

// destroy retries as the agent does, and reports whether the volume is gone.
func destroy(t *testing.T, volume zfs.Dataset) (gone bool) {
	t.Helper()
	proof := ref(t, volume)
	var err error
	require.Eventually(t, func() bool {
		gone, err = shared.DestroyVolume(t.Context(), proof)
		return !errors.Is(err, zfs.ErrBusy)
	}, patience, poll)
	require.NoError(t, err)
	return gone
}

func ref(t *testing.T, dataset zfs.Dataset) zfs.Ref {
	t.Helper()
	proof, ok := dataset.Ref()
	require.True(t, ok, "%s has no ownership properties", dataset.Path)
	return proof
}

// remaining returns those of datasets that ZFS still has.
func remaining(t *testing.T, datasets ...zfs.Dataset) []string {
	t.Helper()
	all := strings.Fields(sh(t, "zfs list -H -r -t all -o name %s", shared.Name()))
	var found []string
	for _, dataset := range datasets {
		for _, path := range all {
			if path == dataset.Path {
				found = append(found, path)
			}
		}
	}
	return found
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(content)
}
