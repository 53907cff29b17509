package transfer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os"
	"strings"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// listEither lists the object for which an HTTP URL stands. An entry that names no bucket may have nothing to do with
// that URL, as with someone else's public data. So if the entry cannot get at the bucket, the URL is fetched as any other.
func (c *Client) listEither(ctx context.Context, object, url string, hint tes.FileType) iter.Seq2[Item, error] {
	location, _ := tes.ParseLocation(object) // AsObject has checked it.
	e := c.endpoints[c.settings.Select(location, protocol.Read)]
	mayBePublic := !c.settings.HTTP.Disabled && e.Bucket == "" &&
		// This host would answer with a page to sign in on.
		!strings.Contains(strings.ToLower(url), "storage.cloud.google.com")
	return func(yield func(Item, error) bool) {
		for item, err := range c.list(ctx, object, hint, protocol.Read) {
			// Amazon reads a plus sign in a URL as a space, and engines mean it as it stands.
			if mayBePublic && (outOfReach(err) || errors.Is(err, ErrNoObject) && strings.Contains(url, "+")) {
				yield(c.publicItem(url, location.Scheme, err), nil)
				return
			}
			if err == nil && location.Server == "" && !e.OfACloud() {
				c.elsewhere.Store(new(fmt.Sprintf("%s was read from %s, whose entry of %s serves that bucket", Redact(url), e.Server(), protocol.Sections[location.Scheme])))
			}
			if mayBePublic = false; !yield(item, err) {
				return
			}
		}
	}
}

func (c *Client) publicItem(url string, kind tes.Scheme, refusal error) Item {
	location, _ := tes.ParseLocation(url) // AsObject has checked it.
	item := c.web.item(c.hosts.named(location.Host), link{url: url})
	fetch := item.Fetch
	item.Fetch = func(ctx context.Context, dst *os.File) (Attributes, error) {
		attributes, err := fetch(ctx, dst)
		if err != nil {
			err = fmt.Errorf("through %s, %w; and without credentials, %w", protocol.Sections[kind], refusal, err)
		}
		return attributes, err
	}
	return item
}

// outOfReach takes status 404 for a missing bucket, and 301 and 400 for one in another region than the entry's.
func outOfReach(err error) bool {
	return errors.Is(err, ErrNoCredentials) ||
		hasStatus(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMovedPermanently, http.StatusBadRequest)
}
