package transfer

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// serve answers each request with the next handler, and then keeps to the last.
func serve(t *testing.T, handlers ...http.HandlerFunc) (address string, requests *atomic.Int32) {
	t.Helper()
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(requests.Add(1)), len(handlers))-1](w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func content(body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
	}
}

func redirect(to string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusFound)
	}
}

// cut drops the connection once a response has sent so many bytes of its body.
func cut(after int, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { next(&cutWriter{ResponseWriter: w, left: after}, r) }
}

type cutWriter struct {
	http.ResponseWriter
	left int
}

func (w *cutWriter) Write(data []byte) (int, error) {
	n, err := w.ResponseWriter.Write(data[:min(len(data), w.left)])
	if w.left -= n; n < len(data) {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func TestADownloadSurvivesFaultsThatPass(t *testing.T) {
	const body = "0123456789abcdefghij"
	sum := sha256.Sum256([]byte(body))
	good := []string{"Repr-Digest", "sha-256=:" + base64.StdEncoding.EncodeToString(sum[:]) + ":"}
	for name, handlers := range map[string][]http.HandlerFunc{
		"a busy server":                     {status(503), status(429), content(body)},
		"more breaks than tries, resumed":   {cut(2, content(body, append(good, "ETag", `"1"`)...))},
		"a break with no validator":         {cut(5, content("XXXXXXXXXXXXXXXXXXXXXXXXX")), content(body)},
		"a file that changes between tries": {cut(5, content("XXXXXXXXXXXXXXXXXXXXXXXXX", "ETag", `"1"`)), content(body, "ETag", `"2"`)},
		"a refused range":                   {cut(5, content(body, "ETag", `"1"`)), status(416), content(body)},
		"one corrupt answer":                {content("X"+body[1:], good...), content(body, good...)},
		"a redirect":                        {redirect("/elsewhere"), content(body)},
	} {
		t.Run(name, func(t *testing.T) {
			address, _ := serve(t, handlers...)
			requireHolds(t, newClient(t, protocol.Transfers{}), address, body)
		})
	}
}

func TestADownloadThatCannotBeTrustedFailsAndKeepsItsSecrets(t *testing.T) {
	const many = -1
	sum := md5.Sum([]byte("other"))
	wrong := base64.StdEncoding.EncodeToString(sum[:])
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		says     string
		requests int
	}{
		"absent":               {status(404), "404 Not Found", 1},
		"always busy":          {status(503), "503 Service Unavailable (gave up", many},
		"always short":         {cut(2, content("body")), "unexpected EOF", many},
		"wrong Content-MD5":    {content("body", "Content-MD5", wrong), "checksum", maxDamaged},
		"wrong Digest":         {content("body", "Digest", "unknown=x, MD5="+wrong), "checksum", maxDamaged},
		"an unasked range":     {status(206), "206", 1},
		"endless redirects":    {redirect("/again?token=hush"), "redirected", maxRedirects + 1},
		"a malformed redirect": {redirect("http://me:hush@127.0.0.1/%zz?token=hush"), "Location", 1},
	} {
		t.Run(name, func(t *testing.T) {
			address, requests := serve(t, c.handler)
			var settings protocol.Transfers
			if c.requests == many {
				settings.RetryWindow = 50 * time.Millisecond
			}
			_, err := get(t, newClient(t, settings), strings.Replace(address, "//", "//me:hush@", 1)+"?token=hush", tes.File)
			require.ErrorContains(t, err, c.says)
			assert.NotContains(t, err.Error(), "hush")
			if c.requests != many {
				assert.EqualValues(t, c.requests, requests.Load())
			}
		})
	}
}

func TestAnEncodedBodyIsStoredAsSentAndARedirectLearnsNoSignature(t *testing.T) {
	const zipped = "\x1f\x8b not to be inflated"
	address, _ := serve(t, redirect("/b.gz"), func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "identity", r.Header.Get("Accept-Encoding"))
		assert.Empty(t, r.Referer())
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = io.WriteString(w, zipped)
	})

	requireHolds(t, newClient(t, protocol.Transfers{}), address+"/a.gz?token=hush", zipped)
}

func TestASilentServerTimesOutBeforeOrDuringTheBody(t *testing.T) {
	for _, sent := range []string{"", "half"} {
		address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if sent != "" {
				w.Header().Set("Content-Length", strconv.Itoa(2*len(sent)))
				_, _ = io.WriteString(w, sent)
				_ = http.NewResponseController(w).Flush()
			}
			<-r.Context().Done()
		})
		_, err := get(t, newClient(t, protocol.Transfers{RetryWindow: time.Millisecond, HTTP: protocol.HTTP{Timeout: 50 * time.Millisecond}}), address, tes.File)
		assert.ErrorContains(t, err, "silent for 50ms")
	}
}
