package transfer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/minio/minio-go/v7"
)

// backoff is a schedule of tries, each after twice the pause of the last.
type backoff struct {
	tries int
	pause time.Duration
}

// defaultBackoff rides out about six seconds of failure.
var defaultBackoff = backoff{tries: 6, pause: 200 * time.Millisecond}

// errProgress marks a failed try that still got further than the one before,
// and so does not count against the limit.
var errProgress = errors.New("the transfer broke off")

func (b backoff) retry(ctx context.Context, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if errors.Is(err, errProgress) {
			failures = 1
		}
		switch {
		case err == nil || ctx.Err() != nil || !transient(err):
			return withoutURL(err)
		case failures == b.tries:
			return fmt.Errorf("%w (tried %d times)", withoutURL(err), failures)
		}
		pause := b.pause << (failures - 1)
		if err := sleep(ctx, pause*3/4+rand.N(pause/2)); err != nil {
			return err
		}
	}
}

// transient is the one place that decides whether a failure is worth another try.
func transient(err error) bool {
	if status, ok := errors.AsType[statusError](err); ok {
		return transientStatus(int(status))
	}
	if response, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return transientStatus(response.StatusCode) || response.Code == "BadDigest" || response.Code == "RequestTimeout"
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || errors.Is(err, errLinkLocal) || errors.Is(err, errRedirects) {
		return false
	}
	_, request := errors.AsType[*url.Error](err)
	_, connection := errors.AsType[*net.OpError](err)
	return request || connection || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errCorrupt)
}

func transientStatus(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// withoutURL drops the URL that net/http quotes, query and all.
func withoutURL(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
