package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
)

func TestOnlyTheFilesystemOfAManagedZvolIsOpenedToAPodsGroup(t *testing.T) {
	for _, row := range []struct {
		spec v1alpha1.VolumeSpec
		want string
	}{
		{v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe}, "ext4"},
		{v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, FSType: "xfs"}, "xfs"},
		{v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, FSType: "xfs", ImportPath: "tank/old"}, ""},
		{v1alpha1.VolumeSpec{Protocol: v1alpha1.NVMe, Raw: true}, ""},
		{v1alpha1.VolumeSpec{Protocol: v1alpha1.NFS}, ""},
	} {
		volume := &v1alpha1.Volume{Spec: row.spec, Status: v1alpha1.VolumeStatus{Placement: &v1alpha1.Placement{}, Capacity: &resource.Quantity{}}}
		assert.Equal(t, row.want, api.PersistentVolumeSpec(volume).CSI.FSType, "%+v", row.spec)
	}
}
