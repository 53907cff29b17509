package bench

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/v1alpha1"
	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// backupRecords is the size of the volume's data, in records of 128 KiB.
const backupRecords = 1000

// backupRace times backups and restores beside "zfs send" and rclone, on the lab's storage host.
type backupRace struct {
	genome
	bucket, rclone string
}

func newBackupRace(b *testing.B) backupRace {
	b.Helper()
	r, ctx := backupRace{genome: genome{Stowage: harness.Shared(b), b: b}}, b.Context()
	var err error
	r.host, err = r.Lab.StorageHost(ctx)
	require.NoError(b, err)
	_, r.bucket = r.Bucket(b)

	program, err := exec.LookPath("rclone")
	require.NoError(b, err)
	shared, local := filepath.Join(r.Dir(b), "rclone"), "/var/tmp/"+r.bucket
	require.NoError(b, exec.CommandContext(ctx, "cp", program, shared).Run())
	r.sh(fmt.Sprintf("cp %s %[2]s; %[2]s version", shared, local))
	b.Cleanup(func() {
		_, err := r.host.Run(context.WithoutCancel(ctx), "rm", local)
		assert.NoError(b, err)
	})
	// It gets Stowage's chunk size and parallelism.
	r.rclone = fmt.Sprintf("AWS_EC2_METADATA_DISABLED=true %s --config= --s3-provider=SeaweedFS --s3-endpoint=%s --s3-access-key-id=%s --s3-secret-access-key=%s "+
		"--s3-no-check-bucket --s3-chunk-size=16M --s3-upload-concurrency=4", local, r.Lab.PodS3URL, r.Lab.S3Key, r.Lab.S3Secret)
	return r
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

func (r backupRace) create(request api.VolumeRequest) *v1alpha1.Volume {
	r.b.Helper()
	request.Ref = v1alpha1.Ref{Namespace: r.Namespace, Name: harness.Name("backup")}
	volume, err := r.Client.CreateVolume(r.b.Context(), request)
	require.NoError(r.b, err)
	r.b.Cleanup(func() { assert.NoError(r.b, r.Client.DeleteVolume(context.WithoutCancel(r.b.Context()), request.Ref)) })
	return volume
}

func (r backupRace) backUp(volume *v1alpha1.Volume) *v1alpha1.Backup {
	r.b.Helper()
	backup, err := r.Client.CreateBackup(r.b.Context(), api.BackupRequest{
		Ref: v1alpha1.Ref{Namespace: r.Namespace}, Spec: v1alpha1.BackupSpec{Volume: volume.Name, To: "s3://" + r.bucket},
	})
	require.NoError(r.b, err)
	r.b.Cleanup(func() {
		assert.NoError(r.b, r.Client.DeleteBackup(context.WithoutCancel(r.b.Context()), v1alpha1.RefTo(backup)))
	})
	return backup
}

// BenchmarkBackup times each whole command, from its request to its answer.
func BenchmarkBackup(b *testing.B) {
	r := newBackupRace(b)
	volume := r.create(api.VolumeRequest{Spec: v1alpha1.VolumeSpec{Size: resource.MustParse("1Gi"), Compression: "off"}})
	dataset, file, remote := volume.Status.Dataset, volume.Status.ExportPath+"/data", ":s3:"+r.bucket+"/stream"
	// Nothing on the way compresses, and random bytes are slow to make on an emulated host.
	r.sh(fmt.Sprintf("yes | dd of=%s bs=128K count=%d iflag=fullblock; zfs snapshot %s@rclone", file, backupRecords, dataset))

	var full *v1alpha1.Backup
	rcloneUp := timed(func() { r.sh(fmt.Sprintf("zfs send -Lc %s@rclone | %s rcat %s", dataset, r.rclone, remote)) })
	up := timed(func() { full = r.backUp(volume) })
	rcloneDown := timed(func() { r.sh(fmt.Sprintf("%s cat %s | zfs receive tank/%s", r.rclone, remote, r.bucket)) })
	down := timed(func() { r.create(api.VolumeRequest{Spec: v1alpha1.VolumeSpec{Backup: full.Status.URL}}) })
	require.NoError(b, r.host.Destroy(b.Context(), "tank/"+r.bucket))

	r.sh(fmt.Sprintf("zfs destroy %s@rclone; for at in $(seq 0 100 %d); do dd if=/dev/urandom of=%s bs=128K count=1 seek=$at conv=notrunc; done", dataset, backupRecords-1, file))
	added := r.backUp(volume)
	require.Equal(b, full.Status.URL, added.Status.Parent)
	peak, err := strconv.Atoi(strings.TrimSpace(r.sh(`awk '/VmHWM/ { print $2 }' /proc/$(pgrep -f -- '--owner=[a]lpha')/status`)))
	require.NoError(b, err)

	b.Logf("backup %s, rclone %s; restore %s, rclone %s; stored %d and then %d bytes", up, rcloneUp, down, rcloneDown, full.Status.StoredBytes, added.Status.StoredBytes)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(up.Seconds()/rcloneUp.Seconds(), "backup/rclone")
	b.ReportMetric(down.Seconds()/rcloneDown.Seconds(), "restore/rclone")
	b.ReportMetric(100*float64(added.Status.StoredBytes)/float64(full.Status.StoredBytes), "incremental-%")
	b.ReportMetric(float64(peak>>10), "agent-MiB")
}
