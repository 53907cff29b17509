package transfer

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func TestAnObjectIsReadByEachFormOfItsURLFromItsEntrysOwnServer(t *testing.T) {
	b := newBucket(t)
	endpoint := b.endpoint()
	endpoint.Bucket = b.name
	c := s3Client(t, endpoint)
	require.NoError(t, put(t, c, "s3://"+endpoint.Server()+"/"+b.name+"/dir/a b+", noise(1, largeBytes)))

	for _, dir := range []string{"https://" + b.name + ".s3.us-east-1.amazonaws.com/dir", server.URL + "/" + b.name + "/dir"} {
		requireHolds(t, c, dir+"/a%20b+", noise(1, largeBytes))
		found, err := get(t, c, dir, tes.Directory)
		require.NoError(t, err)
		assert.Len(t, found["a b+"], largeBytes)
		_, err = get(t, c, dir+"/absent", tes.File)
		assert.ErrorIs(t, err, ErrNoObject)
	}
}

func TestAPublicURLIsFetchedWithoutCredentialsIfAGeneralEntryCannotGetAtItsBucket(t *testing.T) {
	b := newBucket(t)
	general := b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		switch signed := r.Header.Get("Authorization") != ""; {
		case !signed && strings.HasSuffix(r.URL.Path, "/public"):
			content("public")(w, r)
		case signed && strings.HasPrefix(r.URL.Path, "/denied"):
			w.WriteHeader(http.StatusForbidden)
		default:
			next(w, r)
		}
	})
	noKeys := general
	noKeys.Identity = protocol.IdentityPod

	requireHolds(t, s3Client(t, general), general.URL+"/absent-bucket/public", "public")
	requireHolds(t, s3Client(t, general), general.URL+"/denied/public", "public")
	requireHolds(t, s3Client(t, noKeys), general.URL+"/"+b.name+"/public", "public")

	_, err := get(t, s3Client(t, general), general.URL+"/"+b.name+"/public", tes.File)
	require.ErrorIs(t, err, ErrNoObject, "the entry has the bucket, so its answer stands")
	_, err = get(t, s3Client(t, general), general.URL+"/denied/private", tes.File)
	require.ErrorContains(t, err, "through GenericS3, the server answered 403: Access Denied")
	_, err = get(t, newClient(t, protocol.Transfers{Endpoints: []protocol.Endpoint{general}, HTTP: protocol.HTTP{Disabled: true}}), general.URL+"/denied/public", tes.File)
	require.ErrorContains(t, err, "Access Denied")
}
