package backup

import (
	"errors"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATransferFollowsItsSecretAndOutlastsAnOutage(t *testing.T) {
	stored, outage := "first", errors.New("the API server is down")
	var failure error
	signer := credentials.New(&secretKeys{read: func() (credentials.Value, error) { return credentials.Value{AccessKeyID: stored}, failure }})
	later := func() string {
		signer.Expire()
		value, err := signer.GetWithContext(nil)
		require.NoError(t, err)
		return value.AccessKeyID
	}

	assert.Equal(t, "first", later())
	stored = "second"
	assert.Equal(t, "second", later())
	stored, failure = "", outage
	assert.Equal(t, "second", later())
}
