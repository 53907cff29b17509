package transfer

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

var errBusy = StatusError{Status: http.StatusServiceUnavailable}

// ask makes a request, in a bubble whose clock moves only when all are asleep.
func ask(t *testing.T, h *host, takes time.Duration, answer func() error) error {
	t.Helper()
	return h.retry(t.Context(), func(context.Context) error {
		time.Sleep(takes)
		return answer()
	})
}

func TestAnOutageIsWaitedOutAndToldOfOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var messages []string
		all := newHosts(0, func(message string) { messages = append(messages, message) })
		back := time.Now().Add(25 * time.Minute)
		var group errgroup.Group
		for range 16 {
			group.Go(func() error {
				return ask(t, all.named("store"), time.Millisecond, func() error {
					if time.Now().Before(back) {
						return errBusy
					}
					return nil
				})
			})
		}

		require.NoError(t, group.Wait())
		assert.Equal(t, []string{"waiting for store: the server answered 503 Service Unavailable", ""}, messages)
		assert.Regexp(t, `^waited 25m\d+s for store: the server answered 503 Service Unavailable$`, strings.Join(all.notes(), "\n"))
	})
}

func TestAThousandFilesToADeadHostShareOneWindow(t *testing.T) {
	for takes, failure := range map[time.Duration]error{time.Millisecond: errBusy, time.Minute: io.ErrUnexpectedEOF} {
		synctest.Test(t, func(t *testing.T) {
			h, start := newHosts(0, nil).named("store"), time.Now()
			var group errgroup.Group
			group.SetLimit(16)
			for range 1000 {
				group.Go(func() error {
					assert.ErrorContains(t, ask(t, h, takes, func() error { return failure }), "gave up on store after 30m")
					return nil
				})
			}

			require.NoError(t, group.Wait())
			assert.WithinRange(t, time.Now(), start.Add(protocol.DefaultRetryWindow), start.Add(protocol.DefaultRetryWindow+5*time.Minute))
		})
	}
}

func TestOneFailingURLEndsAfterItsOwnWindowAndSparesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHosts(0, nil).named("store")
		var ended atomic.Bool
		go func() {
			assert.ErrorIs(t, ask(t, h, 0, func() error { return errBusy }), errBusy)
			ended.Store(true)
		}()
		for !ended.Load() {
			require.NoError(t, ask(t, h, time.Second, func() error { return nil }))
		}

		assert.ErrorIs(t, ask(t, h, 0, func() error { return errBusy }), errBusy)
		assert.NoError(t, ask(t, h, 0, func() error { return nil }))
	})
}

func TestDownloadsThatOutlastTheWindowTakeTurnsAtAHostThatServesTwo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, start := newHosts(0, nil).named("store"), time.Now()
		var serving atomic.Int32
		var group errgroup.Group
		for range 16 {
			group.Go(func() error {
				return ask(t, h, time.Millisecond, func() error {
					defer serving.Add(-1)
					if serving.Add(1) > 2 {
						return errBusy
					}
					time.Sleep(time.Hour)
					return nil
				})
			})
		}

		require.NoError(t, group.Wait())
		assert.Less(t, time.Since(start), 9*time.Hour)
	})
}

func TestRetryAfterIsHonouredWithinTheWindow(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "Wed, 01 Jan 2020 00:05:00 GMT": 5 * time.Minute, "999999": protocol.DefaultRetryWindow, "soon": 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			answers := []error{newStatusError(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{
				"Retry-After": {text}, "Date": {"Wed, 01 Jan 2020 00:00:00 GMT"},
			}}), nil}

			require.NoError(t, ask(t, newHosts(0, nil).named("store"), 0, func() (err error) {
				err, answers = answers[0], answers[1:]
				return err
			}))

			assert.WithinRange(t, time.Now(), start.Add(want), start.Add(want+time.Second), text)
		})
	}
}

func TestHTTPAndS3AskOnceAndThenWaitAsTheyAreTold(t *testing.T) {
	address, requests := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	for _, url := range []string{address + "/a?token=hush", "s3://bucket/a"} {
		requests.Store(0)
		c := s3Client(t, protocol.Endpoint{URL: address, Region: "us-east-1", Identity: protocol.IdentityAnonymous})
		var messages []string
		c.hosts.window, c.hosts.waits = 100*time.Millisecond, func(message string) { messages = append(messages, message) }

		_, err := get(t, c, url, tes.File)

		assert.Equal(t, 10*time.Minute, retryAfter(err))
		assert.EqualValues(t, 2, requests.Load(), "one try at each end of the window")
		assert.Equal(t, []string{"waiting for " + strings.TrimPrefix(address, "http://") + ": " + errBusy.Error(), ""}, messages)
	}
}

func TestOnlyFailuresThatMayPassAreWaitedFor(t *testing.T) {
	assert.Equal(t, final, classify(&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}))
	assert.Equal(t, outage, classify(&net.OpError{Op: "dial", Err: &net.DNSError{IsTemporary: true}}))
	assert.Equal(t, final, classify(minio.ErrorResponse{StatusCode: http.StatusOK, Code: "InvalidPart"}))

	plain, _ := serve(t, redirect("ftp://127.0.0.1/a"))
	untrusted := httptest.NewTLSServer(content("body"))
	defer untrusted.Close()
	for _, url := range []string{untrusted.URL, plain, strings.Replace(plain, "http", "https", 1)} {
		_, err := get(t, newClient(t, protocol.Transfers{RetryWindow: time.Second}), url, tes.File)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "gave up")
	}

	untrusted.Close()
	_, err := get(t, newClient(t, protocol.Transfers{RetryWindow: 20 * time.Millisecond}), untrusted.URL, tes.File)
	assert.ErrorContains(t, err, "connection refused (gave up")
}

func TestAListingHoldsNoConnectionThatItsDownloadsNeed(t *testing.T) {
	c := listing(t, "a/x", "a/y")
	c.endpoints[0].host.limit = 1

	got, err := get(t, c, "s3://bucket/a/", tes.Directory)

	require.NoError(t, err)
	assert.Len(t, got, 2)
}

func TestAServerThatTakesTwoAtATimeServesManyInputs(t *testing.T) {
	const inputs = 16
	var serving atomic.Int32
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		full := serving.Add(1) > 2
		defer serving.Add(-1)
		if full {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		time.Sleep(10 * time.Millisecond)
		content(r.URL.Path)(w, r)
	})
	c := newClient(t, protocol.Transfers{})

	var group sync.WaitGroup
	for i := range inputs {
		group.Go(func() {
			got, err := get(t, c, fmt.Sprint(address, "/", i), tes.File)
			assert.NoError(t, err)
			assert.Equal(t, fmt.Sprint("/", i), got["."])
		})
	}
	group.Wait()
}

func TestACompletionThatFailsUnderTheStatus200IsRetried(t *testing.T) {
	b := newBucket(t)
	answers := []string{"InternalError", "InternalError", "SlowDown", "SlowDown", "", "InternalError"}
	var completions atomic.Int32
	c := s3Client(t, b.through(func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		if r.Method == http.MethodPost && r.URL.Query().Has("uploadId") {
			if n := int(completions.Add(1)); n <= len(answers) {
				fmt.Fprint(w, "  ")
				if code := answers[n-1]; code != "" {
					fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Try again.</Message></Error>", code)
				}
				return
			}
		}
		next(w, r)
	}))

	require.NoError(t, put(t, c, b.url("key"), noise(1, largeBytes)))

	requireHolds(t, c, b.url("key"), noise(1, largeBytes))
}
