package transfer

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/tests/seaweed"
)

const largeBytes = 2*testPartBytes + 1

func TestObjectsOfEverySizeAndNameComeBack(t *testing.T) {
	b := newBucket(t)
	c := b.client()
	want := map[string]string{
		"empty": "", "one part": noise(1, testPartBytes), "deep/three parts": noise(2, largeBytes),
		"a+b %20&=?#é語": "odd", "..dots": "dots",
	}
	for name, content := range want {
		require.NoError(t, put(t, c, b.url("dir/"+name), content))
		requireHolds(t, c, b.url("dir/"+name), content)
	}

	got, err := get(t, c, b.url("dir"), tes.File)

	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(want, got))
}

func TestAPrefixIsToldFromALongerNameAndFromNothing(t *testing.T) {
	b := newBucket(t)
	c := b.client()
	for _, key := range []string{"a/x", "ab", "ab2/y"} {
		require.NoError(t, put(t, c, b.url(key), key))
	}
	require.NoError(t, c.PutDir(t.Context(), b.url("void")))

	for key, want := range map[string]map[string]string{
		"a": {"x": "a/x"}, "a/": {"x": "a/x"}, "ab": {".": "ab"}, "void": {".": "/"},
	} {
		got, err := get(t, c, b.url(key), tes.Directory)
		require.NoError(t, err, key)
		assert.Equal(t, want, got, key)
	}
	_, err := get(t, c, b.url("ab2/absent"), tes.File)
	assert.ErrorIs(t, err, ErrNoObject)
	_, err = get(t, c, "s3://absent-bucket/a", tes.File)
	assert.ErrorContains(t, err, "bucket")
}

// listing is a server for keys that SeaweedFS, being a filesystem, cannot hold.
func listing(t *testing.T, keys ...string) *Client {
	t.Helper()
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("list-type") {
			content(r.URL.Path, "Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")(w, r)
			return
		}
		fmt.Fprint(w, "<ListBucketResult>")
		for _, key := range keys {
			fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>1</Size></Contents>", key)
		}
		fmt.Fprint(w, "</ListBucketResult>")
	})
	return s3Client(t, protocol.Endpoint{URL: address, Region: "us-east-1", Identity: protocol.IdentityAnonymous})
}

func TestTheTypeChoosesBetweenAnObjectAndAPrefixOfOneName(t *testing.T) {
	c := listing(t, "a/x")

	requireHolds(t, c, "s3://bucket/a", "/bucket/a")
	got, err := get(t, c, "s3://bucket/a", tes.Directory)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"x": "/bucket/a/x"}, got)
}

func TestAKeyThatWouldLeaveItsDestinationIsRefused(t *testing.T) {
	for _, key := range []string{"a/../../x", "a/..", "a//etc/x", "a/./", "b/x"} {
		_, err := get(t, listing(t, key), "s3://bucket/a/", tes.Directory)
		assert.ErrorContains(t, err, "cannot be a file", key)
	}
}

func TestEachKindOfRequestIsRetried(t *testing.T) {
	b := newBucket(t)
	var counts sync.Map
	c := s3Client(t, b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		count, _ := counts.LoadOrStore(r.Method+r.URL.String(), new(atomic.Int32))
		switch n := count.(*atomic.Int32).Add(1); {
		case n <= 2:
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(http.StatusServiceUnavailable)
		case n == 3 && r.Method == http.MethodGet:
			cut(3, next)(w, r)
		case n == 3 && r.Method == http.MethodPost && r.URL.Query().Has("uploadId"):
			next(httptest.NewRecorder(), r) // The upload completes, and the answer is lost.
			panic(http.ErrAbortHandler)
		default:
			next(w, r)
		}
	}))
	want := map[string]string{"small": "content", "large": noise(1, largeBytes)}
	for key, content := range want {
		require.NoError(t, put(t, c, b.url(key), content))
	}

	got, err := get(t, c, b.url(""), tes.Directory)

	require.NoError(t, err)
	assert.True(t, assert.ObjectsAreEqual(want, got))
}

func TestDataThatIsCorruptedOnTheWayIsNeverAccepted(t *testing.T) {
	for _, size := range []int{10, largeBytes} {
		b := newBucket(t)
		require.NoError(t, put(t, b.client(), b.url("stored"), noise(1, size)))
		c := s3Client(t, b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
			if r.Method == http.MethodPut {
				body, _ := io.ReadAll(r.Body)
				if len(body) > 0 {
					body[0]++
				}
				r.Body = io.NopCloser(bytes.NewReader(body))
			}
			if r.Method == http.MethodGet {
				w = corruptWriter{w}
			}
			next(w, r)
		}))

		_, err := get(t, c, b.url("stored"), tes.File)
		assert.ErrorIs(t, err, ErrCorrupt)

		assert.Error(t, put(t, c, b.url("sent"), noise(2, size)))
		_, err = get(t, b.client(), b.url("sent"), tes.File)
		assert.ErrorIs(t, err, ErrNoObject)
		assert.Empty(t, b.uploads())
	}
}

type corruptWriter struct{ http.ResponseWriter }

func (w corruptWriter) Write(data []byte) (int, error) {
	return w.ResponseWriter.Write(append([]byte{data[0] + 1}, data[1:]...))
}

func TestAnObjectThatIsReplacedMidDownloadIsNeverMixedWithTheOld(t *testing.T) {
	b := newBucket(t)
	direct, newer := b.client(), noise(2, largeBytes+1)
	require.NoError(t, put(t, direct, b.url("key"), noise(1, largeBytes)))
	var replace sync.Once
	c := s3Client(t, b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		if r.Method == http.MethodGet {
			assert.NotEmpty(t, r.Header.Get("If-Match"))
			replace.Do(func() { assert.NoError(t, put(t, direct, b.url("key"), newer)) })
		}
		next(w, r)
	}))

	requireHolds(t, c, b.url("key"), newer)
}

func TestAKMSKeyIsAskedForOnWholeAndMultipartUploads(t *testing.T) {
	for _, size := range []int{1, largeBytes} {
		address, requests := serve(t, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "aws:kms", r.Header.Get("X-Amz-Server-Side-Encryption"))
			assert.Equal(t, "key-1", r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"))
			w.WriteHeader(http.StatusForbidden)
		})
		c := s3Client(t, protocol.Endpoint{URL: address, Region: "us-east-1", Identity: protocol.IdentityAnonymous, KMSKeyID: "key-1"})

		assert.Error(t, put(t, c, "s3://bucket/key", noise(1, size)))
		assert.EqualValues(t, 1, requests.Load())
	}
}

func TestAnETagUnderAKMSKeyIsNotTakenForAChecksum(t *testing.T) {
	header := http.Header{"Etag": {`"0123456789abcdef0123456789abcdef"`}}
	assert.Len(t, s3Checksums(header), 1)

	header.Set("X-Amz-Server-Side-Encryption", "aws:kms")
	assert.Empty(t, s3Checksums(header))
}

func TestEachBucketIsReachedWithTheIdentityOfItsEndpoint(t *testing.T) {
	b := newBucket(t)
	anonymous := protocol.Endpoint{URL: server.URL, Bucket: seaweed.PublicBucket, Identity: protocol.IdentityAnonymous}
	c := s3Client(t, b.endpoint(), anonymous)

	require.NoError(t, put(t, c, b.url("key"), "private"))
	requireHolds(t, c, "s3://public/hello", "hello")
	assert.ErrorContains(t, put(t, c, "s3://public/key", "x"), "Access Denied")

	t.Setenv(protocol.Endpoint{}.Variable(0, protocol.SecretAccessKey), "hush-wrong")
	_, err := get(t, b.client(), b.url("key"), tes.File)
	require.ErrorContains(t, err, "signature")
	assert.NotContains(t, err.Error(), "hush")

	t.Setenv(protocol.Endpoint{}.Variable(0, protocol.SecretAccessKey), "")
	assert.ErrorContains(t, put(t, b.client(), b.url("key"), "x"), "CredentialsSecret must hold")
}

func TestThePodsIdentityIsItsVariablesOrItsTokenAndNeverTheNodes(t *testing.T) {
	b := newBucket(t)
	pod := protocol.Endpoint{URL: server.URL, Identity: protocol.IdentityPod}
	assert.ErrorContains(t, put(t, s3Client(t, pod), b.url("key"), "x"), "no AWS identity")

	sts, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "token", r.FormValue("WebIdentityToken"))
		fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
			<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>
			<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult>
			</AssumeRoleWithWebIdentityResponse>`, seaweed.AccessKey, seaweed.SecretKey)
	})
	t.Setenv("AWS_ENDPOINT_URL_STS", sts)
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", fileOf(t, "token").Name())
	require.NoError(t, put(t, s3Client(t, pod), b.url("key"), "x"))

	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "")
	t.Setenv(string(protocol.AccessKeyID), seaweed.AccessKey)
	t.Setenv(string(protocol.SecretAccessKey), seaweed.SecretKey)
	requireHolds(t, s3Client(t, pod), b.url("key"), "x")
}

func TestAnUploadWhoseIDNeverArrivedIsAborted(t *testing.T) {
	b := newBucket(t)
	var lost atomic.Bool
	c := s3Client(t, b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		if r.Method == http.MethodPost && r.URL.Query().Has("uploads") && !lost.Swap(true) {
			next(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		next(w, r)
	}))

	require.NoError(t, put(t, c, b.url("key"), noise(1, largeBytes)))

	uploads, err := minio.Core{Client: server.Admin}.ListMultipartUploads(t.Context(), b.name, "", "", "", "", 10)
	require.NoError(t, err)
	assert.Empty(t, uploads.Uploads)
	assert.False(t, c.Untidy())
}
