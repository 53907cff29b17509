package host_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/volume/udev"
	"github.com/stowage-dev/stowage/internal/volume/zfs"
)

func TestTheHostLeavesAloneWhatATenantWritesToItsDevice(t *testing.T) {
	require.NoError(t, udev.IgnoreZvols(t.Context()))
	require.NoError(t, udev.IgnoreAttached(t.Context()))
	group, own := unique("tenant"), shared.Name()+"/"+unique("own")
	// The image is of a disk with an LVM volume. It is made with no udev, so that nothing activates it yet.
	image := filepath.Join(t.TempDir(), "image")
	sh(t, `truncate -s 16M %[1]s; udevadm control --stop-exec-queue; trap 'udevadm control --start-exec-queue' EXIT
loop=$(losetup --find --show %[1]s); vgcreate %[2]s $loop; lvcreate -an -Zn -L4M %[2]s; losetup -d $loop`, image, group)
	// seen returns what udev makes of a device once it holds the image.
	seen := func(device string) string {
		return sh(t, "dd if=%s of=%[2]s bs=1M conv=fsync; udevadm trigger --settle --action=add %[2]s; udevadm info %[2]s", image, device)
	}

	volume := create(t, specOf(zfs.Zvol, 16*mib))
	a := newAttachment(t, newTarget(t).serve(t, volume, true), asDevice())
	a.attach(t)
	for _, device := range []string{volume.Device(), sh(t, "realpath /dev/block/$(stat -Lc %%Hr:%%Lr %s)", a.target)} {
		info := seen(device)
		assert.NotRegexp(t, "ID_FS_TYPE|LVM_VG_NAME|disk/by-(uuid|label)", info)
		assert.Contains(t, info, "/dev/stowage/")
	}
	assert.NotRegexp(t, "tenant|mpath", sh(t, "modprobe dm-mod; dmsetup ls"))
	assert.NotContains(t, sh(t, `pvs --config 'devices/global_filter=["r|^/dev/stowage/|"]'`), group)

	// The administrator's own zvols are as they were.
	sh(t, "zfs create -V 16M %s", own)
	eventually(t, func() error { _, err := os.Stat("/dev/zvol/" + own); return err })
	assert.Contains(t, sh(t, "mkfs.ext4 -q /dev/zvol/%s; udevadm trigger --settle /dev/zvol/%[1]s; udevadm info /dev/zvol/%[1]s", own), "ID_FS_TYPE=ext4")
}
