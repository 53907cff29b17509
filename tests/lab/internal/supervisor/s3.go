package supervisor

import (
	"context"
	"fmt"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

// withPrivateTmp runs its arguments with a /tmp of their own: SeaweedFS puts
// sockets there, under names that no flag changes. The program is opened first,
// in case it lives under /tmp itself.
const withPrivateTmp = `exec 3<"$(command -v "$0")" && mount -t tmpfs tmpfs /tmp && exec /proc/self/fd/3 "$@"`

func (s *supervisor) seaweedFS() process.Spec {
	return process.Spec{
		Name: "seaweedfs",
		Argv: []string{
			"unshare", "--mount", "--propagation=slave", "sh", "-c", withPrivateTmp,
			"weed", "-logtostderr", "server",
			"-dir=" + layout.S3Data,
			"-ip=" + layout.LoopbackIP,
			"-master.peers=none",
			// This is the default. Unless it is given, the master tells its clients to connect
			// again under its full name, and a race in that can leave it spinning for good.
			"-master.port.grpc=19333",
			"-master.telemetry=false",
			// Every bucket takes a volume, and tests make many buckets.
			"-volume.max=1000",
			"-volume.minFreeSpace=0",
			"-master.volumeSizeLimitMB=1024",
			"-s3",
			"-s3.ip.bind=0.0.0.0",
			fmt.Sprint("-s3.port=", s.ports.S3),
			// The default is the S3 port plus 10000, which may not be a port.
			"-s3.port.grpc=18333",
			"-s3.port.iceberg=0",
		},
		Env: []string{
			"AWS_ACCESS_KEY_ID=" + layout.S3Key,
			"AWS_SECRET_ACCESS_KEY=" + layout.S3Secret,
			"WEED_MASTER_VOLUME_GROWTH_COPY_1=1",
		},
		Ready: s.storeAnObject,
	}
}

// storeAnObject is the only sure probe: the S3 port answers well before there
// is a volume server to take a write. It leaves the archive's bucket.
func (s *supervisor) storeAnObject(ctx context.Context) error {
	client, err := minio.New(layout.Loopback(s.ports.S3), &minio.Options{
		Creds:      credentials.NewStaticV4(layout.S3Key, layout.S3Secret, ""),
		Region:     layout.S3Region,
		MaxRetries: 1,
	})
	if err != nil {
		return err
	}
	const bucket, key = layout.ArchiveBucket, "probe"
	err = client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
	if err != nil && minio.ToErrorResponse(err).Code != minio.BucketAlreadyOwnedByYou {
		return err
	}
	if _, err := client.PutObject(ctx, bucket, key, strings.NewReader(key), int64(len(key)), minio.PutObjectOptions{}); err != nil {
		return err
	}
	return client.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{})
}
