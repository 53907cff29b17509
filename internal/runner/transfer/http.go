package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	defaultSilence = time.Minute
	maxRedirects   = 10
)

var errRedirects = fmt.Errorf("the server redirected more than %d times", maxRedirects)

// secretParts finds the query and the userinfo of a URL that an error quotes,
// as the one about a malformed redirect does.
var secretParts = regexp.MustCompile(`\?[^"]*|[^/\s"]*@`)

// web serves http:// and https:// inputs.
type web struct {
	client *http.Client
}

func newWeb(settings protocol.HTTP) *web {
	transport := newGuardedTransport(guard(settings), http.ProxyFromEnvironment, cmp.Or(settings.Timeout, defaultSilence))
	return &web{client: &http.Client{Transport: transport, CheckRedirect: checkRedirect}}
}

func checkRedirect(next *http.Request, before []*http.Request) error {
	// It would hand a signed URL to the next server.
	next.Header.Del("Referer")
	// Any header of a link may be a credential.
	if first := before[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		maps.DeleteFunc(next.Header, func(name string, _ []string) bool {
			return !slices.Contains([]string{"User-Agent", "Accept-Encoding", "Range", "If-Range"}, name)
		})
	}
	if len(before) > maxRedirects {
		return errRedirects
	}
	return nil
}

// link is a URL with the headers that its server asks for.
type link struct {
	url    string
	header http.Header
}

func (w *web) item(from *host, target link) Item {
	return Item{Rel: ".", lookup: w.lookup(target), Fetch: func(ctx context.Context, dst *os.File) (Attributes, error) {
		d := download{client: w.client, link: target, dst: dst}
		err := from.retry(ctx, d.try)
		return d.attributes, withoutSecrets(err)
	}}
}

func withoutSecrets(err error) error {
	if err != nil && secretParts.MatchString(err.Error()) {
		return errors.New(secretParts.ReplaceAllString(err.Error(), ""))
	}
	return err
}

// download is what carries over from one try to the next.
type download struct {
	client *http.Client
	link   link
	dst    *os.File

	// have is the number of bytes in dst, and best the most there have been.
	have, best int64
	// size is -1 when the server does not say.
	size int64
	// version names the file that those bytes came from. Without one, the rest
	// might belong to another, so a new try starts again.
	version    string
	checksums  Checksums
	attributes Attributes
}

func (d *download) try(ctx context.Context) error {
	response, err := d.request(ctx)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := d.accept(response); err != nil {
		return err
	}
	n, err := stream(ctx, io.NewOffsetWriter(d.dst, d.have), response.Body)
	d.have += n
	if err == nil && d.size >= 0 && d.have != d.size {
		err = fmt.Errorf("got %d of %d bytes: %w", d.have, d.size, io.ErrUnexpectedEOF)
	}
	switch {
	case err == nil:
		d.version = "" // Nothing is left to resume, should the check fail.
		return d.checksums.verify(ctx, d.dst, d.have)
	case d.resumable() && d.have > d.best:
		d.best = d.have
		return brokeOff(err, true)
	}
	return err
}

func (d *download) resumable() bool { return d.version != "" && d.have > 0 && d.have < d.size }

func (l link) request(ctx context.Context, method string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, l.url, nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, l.header)
	request.Header.Set("User-Agent", protocol.Program)
	request.Header.Set("Accept-Encoding", "identity")
	return request, nil
}

func (d *download) request(ctx context.Context) (*http.Response, error) {
	request, err := d.link.request(ctx, http.MethodGet)
	if err != nil {
		return nil, err
	}
	if d.resumable() {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.have))
		request.Header.Set("If-Range", d.version)
	}
	return d.client.Do(request)
}

// accept readies dst for the body of a response.
func (d *download) accept(response *http.Response) error {
	switch status := response.StatusCode; {
	case status == http.StatusOK || status == http.StatusNonAuthoritativeInfo:
		d.have, d.size = 0, response.ContentLength
		d.version, d.checksums = version(response.Header), httpChecksums(response.Header)
		d.attributes = responseAttributes(response)
		return d.dst.Truncate(0)
	case !d.resumable() || status != http.StatusPartialContent && status != http.StatusRequestedRangeNotSatisfiable:
		return newStatusError(response)
	case version(response.Header) != d.version ||
		!strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.have)):
		d.version = ""
		return fmt.Errorf("the server could not resume: %w", io.ErrUnexpectedEOF)
	}
	return nil
}

// version returns a value for If-Range, which takes no weak ETag.
func version(header http.Header) string {
	if etag := header.Get("ETag"); strings.HasPrefix(etag, `"`) {
		return etag
	}
	return header.Get("Last-Modified")
}
