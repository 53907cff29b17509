package transfer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// listEither lists the S3 object for which an HTTP URL stands. An entry that names no bucket may have nothing to do with
// that URL, as with someone else's public data. So if the entry cannot get at the bucket, the URL is fetched as any other.
func (c *Client) listEither(ctx context.Context, object, url string, hint tes.FileType) iter.Seq2[Item, error] {
	location, _ := tes.ParseLocation(object) // AsS3 has checked it.
	mayBePublic := !c.settings.HTTP.Disabled && c.settings.S3[c.settings.Endpoint(location, protocol.Read)].Bucket == ""
	return func(yield func(Item, error) bool) {
		for item, err := range c.list(ctx, object, hint, protocol.Read) {
			// Amazon reads a plus sign in a URL as a space, and engines mean it as it stands.
			if mayBePublic && (outOfReach(err) || errors.Is(err, ErrNoObject) && strings.Contains(url, "+")) {
				yield(c.publicItem(url, err), nil)
				return
			}
			if mayBePublic = false; !yield(item, err) {
				return
			}
		}
	}
}

func (c *Client) publicItem(url string, refusal error) Item {
	location, _ := tes.ParseLocation(url) // AsS3 has checked it.
	item := c.web.item(c.hosts.named(location.Host), url)
	fetch := item.Fetch
	item.Fetch = func(ctx context.Context, dst *os.File) (Attributes, error) {
		attributes, err := fetch(ctx, dst)
		if err != nil {
			err = fmt.Errorf("through GenericS3, %w; and without credentials, %w", refusal, err)
		}
		return attributes, err
	}
	return item
}

func outOfReach(err error) bool {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return errors.Is(err, errNoCredentials) || response.Code == minio.NoSuchBucket ||
		// The last two are for a bucket in another region than the entry's.
		slices.Contains([]int{http.StatusForbidden, http.StatusMovedPermanently, http.StatusBadRequest}, response.StatusCode)
}
