package harness

import (
	"context"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// S3 returns a client of the lab's S3.
func (s *Stowage) S3(t testing.TB) *minio.Client {
	t.Helper()
	client, err := minio.New(strings.TrimPrefix(s.Lab.S3URL, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(s.Lab.S3Key, s.Lab.S3Secret, ""), Region: "us-east-1",
	})
	require.NoError(t, err)
	return client
}

// Bucket makes a bucket in the lab's S3, and removes it when the test ends.
func (s *Stowage) Bucket(t testing.TB) (client *minio.Client, name string) {
	t.Helper()
	client, name = s.S3(t), Name("test")
	require.NoError(t, client.MakeBucket(Context(t), name, minio.MakeBucketOptions{}))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
		defer cancel()
		assert.NoError(t, client.RemoveBucketWithOptions(ctx, name, minio.RemoveBucketOptions{ForceDelete: true}))
	})
	return client, name
}
