package provisioner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestOnlyAnUnboundClaimThatAsksForItIsProvisioned(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*corev1.PersistentVolumeClaim)
		want   int
	}{
		"asks for it":       {change: func(*corev1.PersistentVolumeClaim) {}, want: 1},
		"awaits a consumer": {change: func(c *corev1.PersistentVolumeClaim) { c.Annotations = nil }},
		"is bound":          {change: func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = "other" }},
		"is being deleted":  {change: func(c *corev1.PersistentVolumeClaim) { c.DeletionTimestamp = new(metav1.Now()) }},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProvisioner(t, corev1.PersistentVolumeReclaimDelete)
			claim := pendingClaim()
			tc.change(claim)

			require.NoError(t, p.provision(t.Context(), claim))
			require.NoError(t, p.provision(t.Context(), claim), "a repeat")

			assertVolumes(t, p, tc.want)
		})
	}
}

func TestOnlyItsOwnReleasedVolumeIsReclaimed(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*corev1.PersistentVolume)
		want   int
	}{
		"is released":  {change: func(*corev1.PersistentVolume) {}},
		"is bound":     {change: func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeBound }, want: 1},
		"is another's": {change: func(v *corev1.PersistentVolume) { v.Annotations = nil }, want: 1},
		"is retained": {
			change: func(v *corev1.PersistentVolume) {
				v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			},
			want: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProvisioner(t, corev1.PersistentVolumeReclaimDelete)
			require.NoError(t, p.provision(t.Context(), pendingClaim()))
			volume := p.volumeFor(pendingClaim(), corev1.PersistentVolumeReclaimDelete)
			volume.Status.Phase = corev1.VolumeReleased
			tc.change(volume)

			require.NoError(t, p.reclaim(t.Context(), volume))
			require.NoError(t, p.reclaim(t.Context(), volume), "a repeat")

			assertVolumes(t, p, tc.want)
		})
	}
}

func TestAVolumeHasTheReclaimPolicyOfItsClass(t *testing.T) {
	p := newProvisioner(t, corev1.PersistentVolumeReclaimRetain)

	require.NoError(t, p.provision(t.Context(), pendingClaim()))

	volume, err := p.Client.CoreV1().PersistentVolumes().Get(t.Context(), "pvc-1234", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, corev1.PersistentVolumeReclaimRetain, volume.Spec.PersistentVolumeReclaimPolicy)
}

func newProvisioner(t *testing.T, reclaim corev1.PersistentVolumeReclaimPolicy) Provisioner {
	t.Helper()
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "folders"}, ReclaimPolicy: &reclaim}
	return Provisioner{Client: fake.NewClientset(class), Root: t.TempDir()}
}

func pendingClaim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace:   "tasks",
		Name:        "work",
		UID:         "1234",
		Annotations: map[string]string{annWantedProvisioner: Name},
	}, Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("folders")}}
}

// assertVolumes checks that there are n PVs, and a folder for each and no other.
func assertVolumes(t *testing.T, p Provisioner, n int) {
	t.Helper()
	volumes, err := p.Client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	folders, err := os.ReadDir(p.Root)
	require.NoError(t, err)

	require.Len(t, volumes.Items, n)
	require.Len(t, folders, n)
	for i, volume := range volumes.Items {
		assert.Equal(t, filepath.Join(p.Root, folders[i].Name()), volume.Spec.HostPath.Path)
	}
}
