package transfer

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file puts the cache in front of the remote stores. Each file is first looked up at its source, with the task's
// own credentials, so a hit is never stale and grants nothing. If that fails, the file is fetched as without a cache.

// lookup asks a source what a URL holds now. The File has no Version if nothing would show a change.
type lookup func(context.Context) (cache.File, Attributes, error)

// CacheUsage returns nil for a client without a cache.
func (c *Client) CacheUsage() *protocol.CacheUsage {
	if c.cache == nil {
		return nil
	}
	usage, _ := c.cache.Usage()
	return &usage
}

func (c *Client) cacheNotes() []string {
	if c.cache != nil {
		if _, err := c.cache.Usage(); err != nil {
			return []string{fmt.Sprintf("the cache did not serve for every file: %v", err)}
		}
	}
	return nil
}

func (c *Client) throughCache(items iter.Seq2[Item, error]) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for item, err := range items {
			if direct := item; c.cache != nil && item.lookup != nil {
				item.Fetch = func(ctx context.Context, dst *os.File) (Attributes, error) { return c.fetchCached(ctx, direct, dst) }
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func (c *Client) fetchCached(ctx context.Context, item Item, dst *os.File) (Attributes, error) {
	file, attributes, err := item.lookup(ctx)
	if err != nil || file.Version == "" || !c.cache.Holds(file.Size) {
		return item.Fetch(ctx, dst)
	}
	err = c.cache.Get(ctx, file, dst, func() (same bool, err error) {
		attributes, err = item.Fetch(ctx, dst)
		return attributes.version == file.Version, err
	})
	return attributes, err
}

// cacheOutput adds an object that was just stored, if its checksum shows that nobody has replaced it since.
func (c *Client) cacheOutput(ctx context.Context, e *endpoint, o object, src *os.File) {
	local, err := src.Stat()
	if c.cache == nil || err != nil || !c.cache.Holds(local.Size()) {
		return
	}
	info, err := e.stat(ctx, o)
	if want := s3Digests(info.Headers); err == nil && info.Size == local.Size() && len(want) > 0 && want.verify(ctx, src, info.Size) == nil {
		c.cache.Put(ctx, cache.File{URL: e.urlOf(o), Version: s3Attributes(info.Headers).version, Size: info.Size}, src)
	}
}

func (e *endpoint) urlOf(o object) string {
	return "s3://" + e.settings.Server() + "/" + o.bucket + "/" + o.key
}

// lookup returns nil for an object that is too small to be worth it. A listing is no proof that an object may be read.
func (e *endpoint) lookup(o object, size int64) lookup {
	if size < cache.MinBytes {
		return nil
	}
	return func(ctx context.Context) (cache.File, Attributes, error) {
		info, err := e.stat(ctx, o)
		attributes := s3Attributes(info.Headers)
		return cache.File{URL: e.urlOf(o), Version: attributes.version, Size: info.Size}, attributes, err
	}
}

func s3Version(header http.Header) string {
	if header.Get("ETag") == "" {
		return ""
	}
	return fmt.Sprintf("%q", []string{header.Get("ETag"), header.Get("Last-Modified"), header.Get("X-Amz-Version-Id")})
}

// lookup tries once, as the download that follows a failure has all the patience. It asks for
// one byte where HEAD is refused, and for a URL with a query, which may be signed for HEAD alone.
func (w *web) lookup(raw string) lookup {
	return func(ctx context.Context) (cache.File, Attributes, error) {
		if !strings.Contains(raw, "?") {
			if file, attributes, err := w.describe(ctx, http.MethodHead, raw); err == nil {
				return file, attributes, nil
			}
		}
		return w.describe(ctx, http.MethodGet, raw)
	}
}

func (w *web) describe(ctx context.Context, method, raw string) (cache.File, Attributes, error) {
	request, err := newRequest(ctx, method, raw)
	if err != nil {
		return cache.File{}, Attributes{}, err
	}
	if method == http.MethodGet {
		request.Header.Set("Range", "bytes=0-0")
	}
	response, err := w.client.Do(request)
	if err != nil {
		return cache.File{}, Attributes{}, err
	}
	defer response.Body.Close()
	attributes := responseAttributes(response)
	file := cache.File{URL: unsigned(*request.URL), Version: attributes.version, Size: response.ContentLength}
	if response.StatusCode == http.StatusPartialContent {
		_, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
		file.Size, _ = strconv.ParseInt(total, 10, 64) // An unknown size is not cached.
	} else if response.StatusCode != http.StatusOK {
		err = newStatusError(response)
	}
	return file, attributes, err
}

func responseAttributes(response *http.Response) Attributes {
	header := response.Header
	attributes := httpAttributes(header)
	// A time has whole seconds, so a file that was written in this one could change again unnoticed.
	now, _ := http.ParseTime(header.Get("Date"))
	usable := strings.HasPrefix(header.Get("ETag"), `"`) || !attributes.ModTime.IsZero() && attributes.ModTime.Before(now)
	if usable && header.Get("Vary") != "*" && !strings.Contains(strings.ToLower(strings.Join(header.Values("Cache-Control"), ",")), "no-store") {
		// A version means something only at the URL that gave it, to which others may have led.
		attributes.version = fmt.Sprintf("%q", []string{unsigned(*response.Request.URL), header.Get("ETag"), header.Get("Last-Modified")})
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
