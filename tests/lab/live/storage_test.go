//go:build livelab

package live

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheDefaultClassGivesAnyUserAVolumeAndThenReclaimsIt(t *testing.T) {
	f := newFixture(t)
	claims := f.core.PersistentVolumeClaims(f.namespace)
	claim, err := claims.Create(t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "work"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	source := &corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
	assert.Equal(t, "1000\nshipped\n", f.run(f.UserImage, "id -u; tee /mnt/copy </app/shipped.txt", source))
	volume, err := f.core.PersistentVolumes().Get(t.Context(), "pvc-"+string(claim.UID), metav1.GetOptions{})
	require.NoError(t, err)
	assert.FileExists(t, filepath.Join(volume.Spec.HostPath.Path, "copy"))

	require.NoError(t, f.core.Pods(f.namespace).Delete(t.Context(), "run", metav1.DeleteOptions{}))
	require.NoError(t, claims.Delete(t.Context(), claim.Name, metav1.DeleteOptions{}))
	f.eventually(func(c *assert.CollectT) {
		_, err := f.core.PersistentVolumes().Get(t.Context(), volume.Name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "the PV remains")
	})
	assert.NoDirExists(t, volume.Spec.HostPath.Path)
}

func TestAPodReadsAndWritesABucketThroughItsMount(t *testing.T) {
	f := newFixture(t)
	s3, bucket := f.bucket()
	hostPath, unmount, err := f.MountBucket(t.Context(), bucket, 0)
	require.NoError(t, err)
	_, err = s3.PutObject(t.Context(), bucket, "in", strings.NewReader("data"), 4, minio.PutObjectOptions{})
	require.NoError(t, err)

	f.run(f.UserImage, "cp /mnt/in /mnt/out", &corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}})
	require.NoError(t, unmount())

	object, err := s3.GetObject(t.Context(), bucket, "out", minio.GetObjectOptions{})
	require.NoError(t, err)
	content, err := io.ReadAll(object)
	require.NoError(t, err)
	assert.Equal(t, "data", string(content))
	mounts, err := f.Command(t.Context(), "cat", "/proc/mounts").Output()
	require.NoError(t, err)
	assert.NotContains(t, string(mounts), hostPath)
}

func TestAMountedWriteReachesTheBucketOnlyAfterItsDelay(t *testing.T) {
	const delay = 2 * time.Second
	f := newFixture(t)
	s3, bucket := f.bucket()
	hostPath, unmount, err := f.MountBucket(t.Context(), bucket, delay)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unmount()) })

	began := time.Now()
	require.NoError(t, f.Command(t.Context(), "cp", "/etc/hosts", hostPath+"/late").Run())
	f.eventually(func(c *assert.CollectT) {
		_, err := s3.StatObject(t.Context(), bucket, "late", minio.StatObjectOptions{})
		assert.NoError(c, err)
	})

	assert.GreaterOrEqual(t, time.Since(began), delay)
}

func TestS3RefusesAWrongSecret(t *testing.T) {
	f := newFixture(t)

	_, err := f.s3("wrong").ListBuckets(t.Context())

	assert.Equal(t, "SignatureDoesNotMatch", minio.ToErrorResponse(err).Code)
}

func (f *fixture) s3(secret string) *minio.Client {
	f.t.Helper()
	client, err := minio.New(strings.TrimPrefix(f.S3URL, "http://"), &minio.Options{Creds: credentials.NewStaticV4(f.S3Key, secret, "")})
	require.NoError(f.t, err)
	return client
}

func (f *fixture) bucket() (client *minio.Client, name string) {
	f.t.Helper()
	client = f.s3(f.S3Secret)
	require.NoError(f.t, client.MakeBucket(f.t.Context(), f.namespace, minio.MakeBucketOptions{}))
	return client, f.namespace
}
