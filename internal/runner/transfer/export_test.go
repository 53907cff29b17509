package transfer

import (
	"net/http"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
)

// These lend the fixtures to the conformance suite. That is in another package, since it imports every Store.
var (
	NewTestClient = newClientWith
	Get           = get
	RequireHolds  = requireHolds
	FileOf        = fileOf
	Noise         = noise
)

const TestPartBytes = testPartBytes

// NewS3Bucket returns the name of an empty bucket, the way to its server, and a way to remove an object.
func NewS3Bucket(t *testing.T) (name string, _ http.Handler, remove func(key string)) {
	t.Helper()
	b := newBucket(t)
	return b.name, b.proxy(), func(key string) {
		require.NoError(t, server.Admin.RemoveObject(t.Context(), b.name, key, minio.RemoveObjectOptions{}))
	}
}
