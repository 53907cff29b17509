package host_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/volume/export"
	"github.com/stowage-dev/stowage/internal/volume/firewall"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

// testTarget is an owner of its own, on a port of its own.
type testTarget struct {
	*export.NVMe
	port int
}

var targets atomic.Int32

func newTarget(t *testing.T) testTarget {
	t.Helper()
	port := 14420 + int(targets.Add(1))
	server, err := export.NewNVMe(unique("owner"), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(port)))
	require.NoError(t, err)
	t.Cleanup(func() {
		served, err := server.List()
		assert.NoError(t, err)
		for _, target := range served {
			for _, controller := range controllers(server.NQN(target.ID)) {
				write(t, controller, "delete_controller", "1")
			}
			assert.NoError(t, server.Unexport(context.WithoutCancel(t.Context()), target.ID))
		}
	})
	return testTarget{NVMe: server, port: port}
}

// controllers returns the sysfs folder of each connection to a subsystem. The
// nvme tool would open every device, and hang on one whose target is away.
func controllers(nqn string) []string {
	all, _ := filepath.Glob("/sys/class/nvme/nvme*")
	return slices.DeleteFunc(all, func(controller string) bool {
		name, _ := os.ReadFile(controller + "/subsysnqn")
		return strings.TrimSpace(string(name)) != nqn
	})
}

func targetOf(volume zfs.Dataset, nodes ...string) export.Target {
	target := export.Target{ID: volume.Ownership.UID, Device: volume.Device()}
	for _, node := range nodes {
		target.Hosts = append(target.Hosts, export.HostNQNOf(node, nil))
	}
	return target
}

// connect returns the sysfs file that holds the new connection's state.
func (s testTarget) connect(id, node string) (string, error) {
	fabrics, err := os.OpenFile("/dev/nvme-fabrics", os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer fabrics.Close()
	if _, err := fmt.Fprintf(fabrics, "transport=tcp,traddr=127.0.0.1,trsvcid=%d,nqn=%s,hostnqn=%s,hostid=%s,reconnect_delay=1",
		s.port, s.NQN(id), export.HostNQNOf(node, nil), export.HostNQNOf(node, nil).ID()); err != nil {
		return "", err
	}
	var instance int
	_, err = fmt.Fscanf(fabrics, "instance=%d", &instance)
	return fmt.Sprintf("/sys/class/nvme/nvme%d/state", instance), err
}

func awaitState(t *testing.T, file, wanted string) {
	t.Helper()
	eventually(t, func() error {
		if state, err := os.ReadFile(file); err != nil || strings.TrimSpace(string(state)) != wanted {
			return fmt.Errorf("the connection is %q, not %s", state, wanted)
		}
		return nil
	})
}

func TestOnlyAnAllowedHostConnectsAndRemovingItCutsItOff(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), newTarget(t)
	volume := create(t, specOf(zfs.Zvol, 8*mib))
	id, leaving, staying := volume.Ownership.UID, unique("leaving"), unique("staying")
	require.NoError(t, server.Export(ctx, targetOf(volume, leaving, staying)))

	_, err := server.connect(id, "stranger")
	assert.Error(t, err)
	// Both hosts are this one kernel, which refuses a controller ID that it has
	// seen. The first to connect gets the lowest, and so gets its own back.
	kept, err := server.connect(id, staying)
	require.NoError(t, err)
	cut, err := server.connect(id, leaving)
	require.NoError(t, err)

	require.NoError(t, server.Export(ctx, targetOf(volume, staying)))
	eventually(t, func() error {
		// From Linux 6.10 on, a host that is refused gives up.
		if state, _ := os.ReadFile(cut); strings.TrimSpace(string(state)) == "live" {
			return errors.New("the host is still connected")
		}
		return nil
	})
	awaitState(t, kept, "live")
	served, err := server.List()
	require.NoError(t, err)
	assert.Equal(t, []export.Target{targetOf(volume, staying)}, served)
}

func TestAZvolIsBusyUntilItsTargetIsDismantled(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), newTarget(t)
	volume, node := create(t, specOf(zfs.Zvol, 8*mib)), unique("node")
	for range 2 {
		require.NoError(t, server.Export(ctx, targetOf(volume, node)))
	}
	_, err := shared.DestroyVolume(ctx, ref(t, volume))
	assert.ErrorIs(t, err, zfs.ErrBusy)

	for range 2 {
		require.NoError(t, server.Unexport(ctx, volume.Ownership.UID))
	}

	assert.NoDirExists(t, "/sys/kernel/config/nvmet/subsystems/"+server.NQN(volume.Ownership.UID))
	assert.NoDirExists(t, "/sys/kernel/config/nvmet/hosts/"+string(export.HostNQNOf(node, nil)))
	assert.True(t, destroy(t, volume))
}

func TestAClientWhoseTargetIsMissingFindsThePortClosedAndNoOtherIsCutOff(t *testing.T) {
	t.Parallel()
	ctx, server, node := t.Context(), newTarget(t), unique("node")
	present, missing := create(t, specOf(zfs.Zvol, 8*mib)), create(t, specOf(zfs.Zvol, 8*mib))
	require.NoError(t, server.Export(ctx, targetOf(present, node), targetOf(missing, node)))
	staying, err := server.connect(present.Ownership.UID, node)
	require.NoError(t, err)
	waiting, err := server.connect(missing.Ownership.UID, node)
	require.NoError(t, err)

	port := firewall.Port{Listen: netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(server.port)), Refused: firewall.Everyone}
	require.NoError(t, port.Apply(ctx))
	defer sh(t, "nft delete table inet %s", port.Table())
	require.NoError(t, server.Unexport(ctx, missing.Ownership.UID))
	assert.False(t, server.Published(missing.Ownership.UID))
	assert.True(t, server.Published("*"))
	_, err = server.connect(missing.Ownership.UID, unique("other"))
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	awaitState(t, waiting, "connecting")
	assert.Equal(t, "live\n", read(t, staying, ""))

	require.NoError(t, server.Export(ctx, targetOf(missing, node)))
	port.Refused = []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}
	require.NoError(t, port.Apply(ctx))
	awaitState(t, waiting, "live")
	assert.NotContains(t, sh(t, "dmesg"), "invalid subsystem "+server.NQN(missing.Ownership.UID))
}
