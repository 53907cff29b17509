package results

import (
	"io"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
	"github.com/stowage-dev/stowage/tests/lab"
)

// labS3 is an entry of GenericS3 for the lab's server, given the Secret "s3".
const labS3 = `{Endpoint: "${S3}", Region: us-east-1, CredentialsSecret: s3, AmazonURLs: true}`

type bucket struct {
	name   string
	lab    *lab.Env
	client *minio.Client
}

func newBucket(t *testing.T, objects map[string]string) bucket {
	t.Helper()
	shared, ctx := harness.Shared(t), harness.Context(t)
	b := bucket{lab: shared.Lab}
	b.client, b.name = shared.Bucket(t)
	for key, content := range objects {
		_, err := b.client.PutObject(ctx, b.name, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
		require.NoError(t, err)
	}
	return b
}

func (b bucket) url(key string) string { return "s3://" + b.name + "/" + key }

// objects returns all that is below a prefix, by the rest of its key.
func (b bucket) objects(t *testing.T, prefix string) map[string]string {
	t.Helper()
	found, ctx := map[string]string{}, harness.Context(t)
	for info := range b.client.ListObjects(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		require.NoError(t, info.Err)
		if strings.HasSuffix(info.Key, "/") {
			continue
		}
		object, err := b.client.GetObject(ctx, b.name, info.Key, minio.GetObjectOptions{})
		require.NoError(t, err)
		content, err := io.ReadAll(object)
		require.NoError(t, err)
		require.NoError(t, object.Close())
		found[strings.TrimPrefix(info.Key, prefix)] = string(content)
	}
	return found
}

func (b bucket) size(t *testing.T, key string) int {
	t.Helper()
	info, err := b.client.StatObject(harness.Context(t), b.name, key, minio.StatObjectOptions{})
	require.NoError(t, err)
	return int(info.Size)
}

// unfinished lists the keys of the multipart uploads that were neither completed nor aborted.
func (b bucket) unfinished(t *testing.T) []string {
	t.Helper()
	var keys []string
	for upload := range b.client.ListIncompleteUploads(harness.Context(t), b.name, "", true) {
		require.NoError(t, upload.Err)
		keys = append(keys, upload.Key)
	}
	return keys
}

func addSecret(t *testing.T, in *harness.Installation, name, key, secret string) {
	t.Helper()
	_, err := in.Kube.CoreV1().Secrets(in.Namespace).Create(harness.Context(t), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		StringData: map[string]string{"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}
