package transfer

import (
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

func TestCreateStoresOnlyWhereNothingElseLies(t *testing.T) {
	b, store := newBucket(t), t.TempDir()
	c := newClient(t, protocol.Transfers{AllowedDirs: []string{store}, Endpoints: []protocol.Endpoint{b.endpoint()}})
	large := noise(1, largeBytes)
	for _, base := range []string{store + "/", b.url("")} {
		create := func(name, content string) error { return c.Create(t.Context(), base+name, fileOf(t, content)) }
		require.NoError(t, c.PutDir(t.Context(), base+"void"))

		for range 2 {
			require.NoError(t, create("dir/file", "old"))
			require.NoError(t, create("large", large))
		}
		assert.ErrorIs(t, create("dir/file", "new"), errOtherFile)
		assert.ErrorIs(t, create("dir/file", "longer"), ErrOccupied)
		assert.ErrorIs(t, create("large", noise(2, largeBytes)), ErrOccupied)
		assert.ErrorIs(t, create("dir", "new"), errFilesBelow)

		requireHolds(t, c, base+"dir/file", "old")
		requireHolds(t, c, base+"large", large)
		for name, want := range map[string]bool{"dir": true, "dir/": true, "dir/file": true, "di": false, "void": false, "large/x": false} {
			got, err := c.Occupied(t.Context(), base+name)
			require.NoError(t, err, base+name)
			assert.Equal(t, want, got, base+name)
		}
	}
	entries, err := os.ReadDir(store + "/dir")
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestCreateWritesNothingWhereTheStoreRefusesToSay(t *testing.T) {
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NotEqual(t, http.MethodPut, r.Method)
		w.WriteHeader(http.StatusForbidden)
	})
	c := s3Client(t, protocol.Endpoint{URL: address, Region: "us-east-1", Identity: protocol.IdentityAnonymous})

	err := c.Create(t.Context(), "s3://bucket/key", fileOf(t, "new"))

	assert.ErrorIs(t, err, ErrOccupied)
	assert.ErrorContains(t, err, "refuses to say")
	_, err = c.Occupied(t.Context(), "s3://bucket/key")
	assert.Error(t, err)
}

func TestCreateNeverReplacesAnObjectThatArrivesAfterItsLook(t *testing.T) {
	for _, size := range []int{10, largeBytes} {
		b := newBucket(t)
		var rival sync.Once
		c := s3Client(t, b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
			if r.Method == http.MethodPut {
				rival.Do(func() { assert.NoError(t, put(t, b.client(), b.url("key"), "good")) })
			}
			next(w, r)
		}))

		require.ErrorIs(t, c.Create(t.Context(), b.url("key"), fileOf(t, noise(1, size))), ErrOccupied)

		requireHolds(t, c, b.url("key"), "good")
		assert.Empty(t, b.uploads())
	}
}

func TestCreateServesAStoreWithNoConditionalWritesThatTellsOfAbsenceOnlyInListings(t *testing.T) {
	b := newBucket(t)
	require.NoError(t, put(t, b.client(), b.url("key-old"), "good"))
	c := s3Client(t, b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		switch {
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusForbidden)
		case r.Header.Get("If-None-Match") != "":
			w.WriteHeader(http.StatusNotImplemented)
		default:
			next(w, r)
		}
	}))

	for key, want := range map[string]bool{"key": false, "key-old": true} {
		occupied, err := c.Occupied(t.Context(), b.url(key))
		require.NoError(t, err)
		assert.Equal(t, want, occupied)
	}
	require.NoError(t, c.Create(t.Context(), b.url("key"), fileOf(t, "half")))
	require.ErrorIs(t, c.Create(t.Context(), b.url("key-old"), fileOf(t, "half")), ErrOccupied)

	requireHolds(t, b.client(), b.url("key"), "half")
	requireHolds(t, b.client(), b.url("key-old"), "good")
}
