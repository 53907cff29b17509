package transfer

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/stowage-dev/stowage/internal/runner/cache"
)

// This file learns which version of a file a web server has.

// lookup tries once, as the download that follows a failure has all the patience. It asks for
// one byte where HEAD is refused, and for a URL with a query, which may be signed for HEAD alone.
func (w *web) lookup(target link) lookup {
	return func(ctx context.Context) (cache.File, error) {
		if !strings.Contains(target.url, "?") {
			if file, err := w.describe(ctx, http.MethodHead, target); err == nil {
				return file, nil
			}
		}
		return w.describe(ctx, http.MethodGet, target)
	}
}

func (w *web) describe(ctx context.Context, method string, target link) (cache.File, error) {
	request, err := target.request(ctx, method)
	if err != nil {
		return cache.File{}, err
	}
	if method == http.MethodGet {
		request.Header.Set("Range", "bytes=0-0")
	}
	response, err := w.client.Do(request)
	if err != nil {
		return cache.File{}, err
	}
	defer response.Body.Close()
	file := responseAttributes(response).file(unsigned(*request.URL), Redact(target.url), response.ContentLength)
	if response.StatusCode == http.StatusPartialContent {
		_, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
		file.Size, _ = strconv.ParseInt(total, 10, 64) // An unknown size is not cached.
	} else if response.StatusCode != http.StatusOK {
		err = newStatusError(response)
	}
	return file, err
}

func responseAttributes(response *http.Response) Attributes {
	header := response.Header
	attributes := httpAttributes(header)
	// A time has whole seconds, so a file that was written in this one could change again unnoticed.
	now, _ := http.ParseTime(header.Get("Date"))
	usable := strings.HasPrefix(header.Get("ETag"), `"`) || !attributes.ModTime.IsZero() && attributes.ModTime.Before(now)
	if usable && header.Get("Vary") != "*" && !strings.Contains(strings.ToLower(strings.Join(header.Values("Cache-Control"), ",")), "no-store") {
		// A version means something only at the URL that gave it, to which others may have led.
		attributes.Version = fmt.Sprintf("%q", []string{unsigned(*response.Request.URL), header.Get("ETag"), header.Get("Last-Modified")})
	}
	return attributes
}

// signatures holds the query parameters of each way to sign a URL. A URL is signed that way if it has the first two.
var signatures = [][]string{
	{"X-Amz-Signature", "X-Amz-Credential", "X-Amz-Algorithm", "X-Amz-Date", "X-Amz-Expires", "X-Amz-SignedHeaders", "X-Amz-Security-Token"},
	{"X-Goog-Signature", "X-Goog-Credential", "X-Goog-Algorithm", "X-Goog-Date", "X-Goog-Expires", "X-Goog-SignedHeaders"},
	{"Signature", "AWSAccessKeyId", "Expires", "x-amz-security-token"},
	{"Signature", "GoogleAccessId", "Expires"},
	{"Signature", "Key-Pair-Id", "Expires", "Policy"},
	{"sig", "sv", "ss", "srt", "sr", "sp", "st", "se", "si", "sip", "spr", "sdd", "ses", "skoid", "sktid", "skt", "ske", "sks", "skv", "saoid", "suoid", "scid"},
}

// unsigned returns a URL without its signature. The rest of its query stays as it was written.
func unsigned(address url.URL) string {
	for _, names := range signatures {
		if query := address.Query(); query.Has(names[0]) && query.Has(names[1]) {
			address.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(address.RawQuery, "&"), func(pair string) bool {
				name, _, _ := strings.Cut(pair, "=")
				return slices.Contains(names, name)
			}), "&")
		}
	}
	address.Fragment = ""
	return address.String()
}
