package chaos

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/tests/e2e/harness"
)

// serveBucket makes a bucket on the lab's S3, and returns the URL of the proxy
// through which tasks reach it. The test itself goes past the proxy.
func (w *world) serveBucket(t *testing.T, shared *harness.Stowage) (endpoint string) {
	t.Helper()
	target, err := url.Parse(shared.Lab.S3URL)
	require.NoError(t, err)
	w.s3, w.bucket = shared.Bucket(t)

	// It passes the Host header on, which is signed.
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = &http.Transport{DisableCompression: true}
	forward.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	return serve(t, shared.Lab, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if code := w.refusalOf(r); code != 0 {
			refuseAsS3(rw, r, code)
		} else if divert := w.bucketDetour.Load(); divert != nil {
			(*divert)(rw, r, forward)
		} else {
			forward.ServeHTTP(rw, r)
		}
	}))
}

// refusalOf returns the status with which a request's task has its uploads refused, or zero.
// Only data is refused, so a multipart upload can be begun, and must then be aborted.
func (w *world) refusalOf(r *http.Request) (code int) {
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"+w.bucket+"/"), "/")
	if found, known := w.tasks.Load(name); known && r.Method == http.MethodPut {
		k := found.(*task)
		k.update(func() { code = k.refusal })
	}
	return code
}

func refuseAsS3(w http.ResponseWriter, r *http.Request, code int) {
	// A sender that is still writing would see a broken connection, and not the status.
	_, _ = io.Copy(io.Discard, r.Body)
	name := map[int]string{http.StatusForbidden: "AccessDenied", http.StatusInternalServerError: "InternalError", http.StatusServiceUnavailable: "SlowDown"}[code]
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(code)
	fmt.Fprintf(w, "<Error><Code>%[1]s</Code><Message>%[1]s</Message></Error>", name)
}

// listUploads adds the multipart uploads that were neither completed nor aborted.
func (w *world) listUploads(ctx context.Context, found inventory) (err error) {
	for upload := range w.s3.ListIncompleteUploads(ctx, w.bucket, "", true) {
		if upload.Err != nil {
			err = fmt.Errorf("list the multipart uploads: %w", upload.Err)
		} else {
			found["Upload/"+upload.Key+"/"+upload.UploadID] = thing{}
		}
	}
	return err
}
