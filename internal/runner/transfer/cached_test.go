package transfer

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// sharingCache returns a way to make the clients of tasks that share one.
func sharingCache(t *testing.T) func(...protocol.Endpoint) *Client {
	t.Helper()
	shared := &protocol.Cache{Dir: t.TempDir(), MaxBytes: 1 << 30}
	return func(endpoints ...protocol.Endpoint) *Client {
		return newClient(t, protocol.Transfers{Parallel: 2, Endpoints: endpoints, Cache: shared})
	}
}

// hit checks what a URL holds, and reports whether that came from the cache.
func hit(t *testing.T, c *Client, url, want string) bool {
	t.Helper()
	requireHolds(t, c, url, want)
	return c.CacheUsage().HitBytes == int64(len(want))
}

func TestACachedObjectIsServedOnlyWhileTheTaskCouldFetchIt(t *testing.T) {
	b, task := newBucket(t), sharingCache(t)
	for _, size := range []int{cache.MinBytes, largeBytes} {
		first, second := noise(1, size), noise(2, size)
		require.NoError(t, put(t, b.client(), b.url("dir/a"), first))
		assert.False(t, hit(t, task(b.endpoint()), b.url("dir/a"), first))
		assert.True(t, hit(t, task(b.endpoint()), b.url("dir/a"), first))

		require.NoError(t, put(t, b.client(), b.url("dir/a"), second))
		assert.False(t, hit(t, task(b.endpoint()), b.url("dir/a"), second))
		inDirectory := task(b.endpoint())
		_, err := get(t, inDirectory, b.url("dir"), tes.Directory)
		require.NoError(t, err)
		assert.EqualValues(t, 1, inDirectory.CacheUsage().Hits)

		stranger := b.endpoint()
		stranger.Identity = protocol.IdentityAnonymous
		_, err = get(t, task(stranger), b.url("dir/a"), tes.File)
		assert.True(t, hasStatus(err, http.StatusForbidden), err)

		require.NoError(t, server.Admin.RemoveObject(t.Context(), b.name, "dir/a", minio.RemoveObjectOptions{}))
		_, err = get(t, task(b.endpoint()), b.url("dir/a"), tes.File)
		assert.ErrorIs(t, err, ErrNoObject)
	}
}

func TestTheRightToListAnObjectDoesNotGetItFromTheCache(t *testing.T) {
	b, task := newBucket(t), sharingCache(t)
	var denied atomic.Bool
	endpoint := b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		if denied.Load() && strings.HasSuffix(r.URL.Path, "/dir/a") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next(w, r)
	})
	require.NoError(t, put(t, task(endpoint), b.url("dir/a"), noise(1, cache.MinBytes)))
	denied.Store(true)

	_, err := get(t, task(endpoint), b.url("dir"), tes.Directory)

	assert.True(t, hasStatus(err, http.StatusForbidden), err)
}

func TestAnOutputEntersTheCacheWithItsAttributes(t *testing.T) {
	b, task := newBucket(t), sharingCache(t)
	for _, size := range []int{cache.MinBytes, largeBytes} {
		require.NoError(t, put(t, task(b.endpoint()), b.url("a"), noise(1, size)))

		assert.True(t, hit(t, task(b.endpoint()), b.url("a"), noise(1, size)))
		assert.Equal(t, attributesAt(t, b.client(), b.url("a")), attributesAt(t, task(b.endpoint()), b.url("a")))
	}
}

func TestASignedURLHitsInSpiteOfItsSignatureAndOnlyWithAGoodOne(t *testing.T) {
	b, task, data := newBucket(t), sharingCache(t), noise(1, cache.MinBytes)
	require.NoError(t, put(t, b.client(), b.url("a"), data))
	sign := func(valid time.Duration, query url.Values) string {
		signed, err := server.Admin.PresignedGetObject(t.Context(), b.name, "a", valid, query)
		require.NoError(t, err)
		return signed.String()
	}

	assert.False(t, hit(t, task(), sign(time.Hour, nil), data))
	assert.True(t, hit(t, task(), sign(2*time.Hour, nil), data))
	assert.False(t, hit(t, task(), sign(time.Hour, url.Values{"response-content-type": {"text/plain"}}), data))
	_, err := get(t, task(), strings.Replace(sign(time.Hour, nil), "X-Amz-Expires=3600", "X-Amz-Expires=3601", 1), tes.File)
	assert.ErrorContains(t, err, "403")
}

func TestOnlyASignatureIsLeftOutOfAQuery(t *testing.T) {
	for query, want := range map[string]string{
		"versionId=1&X-Amz-Credential=c&X-Amz-Signature=s&part=2": "versionId=1&part=2",
		"sv=2020&snapshot=1&se=2030&sig=s":                        "snapshot=1",
		"Expires=1&Signature=s&Key-Pair-Id=k&b=%2f":               "b=%2f",
		"sig=s&st=Ohio":         "sig=s&st=Ohio",
		"Expires=1&Signature=s": "Expires=1&Signature=s",
	} {
		assert.Equal(t, "https://host.test/a?"+want, unsigned(url.URL{Scheme: "https", Host: "host.test", Path: "/a", RawQuery: query}))
	}
}

func TestAnHTTPFileIsCachedOnlyIfAChangeWouldShow(t *testing.T) {
	const earlier, now = "Wed, 01 Jan 2020 00:00:00 GMT", "Wed, 01 Jan 2020 00:00:01 GMT"
	data := noise(1, cache.MinBytes)
	for name, c := range map[string]struct {
		header []string
		cached bool
	}{
		"an ETag":             {[]string{"ETag", `"1"`}, true},
		"an earlier time":     {[]string{"Last-Modified", earlier, "Date", now}, true},
		"this second":         {[]string{"Last-Modified", now, "Date", now}, false},
		"a weak ETag":         {[]string{"ETag", `W/"1"`}, false},
		"no version":          {nil, false},
		"a ban on storing it": {[]string{"ETag", `"1"`, "Cache-Control", "private, no-store"}, false},
	} {
		task := sharingCache(t)
		address, _ := serve(t, content(data, c.header...))

		assert.False(t, hit(t, task(), address, data), name)
		assert.Equal(t, c.cached, hit(t, task(), address, data), name)
	}
}

func TestOnlyTheAnswerToAGetDecidesForASignedURLOrAServerThatFailsHead(t *testing.T) {
	task, data := sharingCache(t), noise(1, cache.MinBytes)
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch signed := r.URL.Query().Get("sig"); {
		case signed == "" && r.Method == http.MethodHead:
			w.WriteHeader(http.StatusBadGateway)
		case signed != "" && signed != r.Method:
			w.WriteHeader(http.StatusForbidden)
		default:
			content(data, "ETag", `"1"`)(w, r)
		}
	})

	assert.False(t, hit(t, task(), address+"/a", data))
	assert.True(t, hit(t, task(), address+"/a?sv=1&sig=GET", data))
	_, err := get(t, task(), address+"/a?sv=1&sig=HEAD", tes.File)
	assert.ErrorContains(t, err, "403")
}

func TestARedirectToAnotherFileWithTheSameETagIsAMiss(t *testing.T) {
	task, files := sharingCache(t), map[string]string{"/1": noise(1, cache.MinBytes), "/2": noise(2, cache.MinBytes)}
	var latest atomic.Value
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if data, found := files[r.URL.Path]; found {
			content(data, "ETag", `"same"`)(w, r)
		} else {
			http.Redirect(w, r, latest.Load().(string), http.StatusFound)
		}
	})
	for name, data := range files {
		latest.Store(name)
		assert.False(t, hit(t, task(), address+"/latest", data))
		assert.True(t, hit(t, task(), address+"/latest", data))
	}
}
