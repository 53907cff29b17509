package transfer

import (
	"context"
	"fmt"
	"os"
	"path"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file puts the cache in front of the remote stores. Each file is first looked up at its source, with the task's
// own credentials, so a hit is never stale and grants nothing. If that fails, the file is fetched as without a cache.

// lookup asks a source what a URL holds now. The File has no Version if nothing would show a change.
type lookup func(context.Context) (cache.File, error)

func attributesOf(file cache.File) Attributes {
	return Attributes{Executable: file.Executable, ModTime: file.ModTime, Version: file.Version}
}

func (a Attributes) file(key, name string, size int64) cache.File {
	return cache.File{URL: key, Name: name, Size: size, Version: a.Version, ModTime: a.ModTime, Executable: a.Executable}
}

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

// Fetch is Item.Fetch through the cache.
func (c *Client) Fetch(ctx context.Context, item Item, dst *os.File) (Attributes, error) {
	attributes, _, err := c.FetchOrLink(ctx, item, dst, "")
	return attributes, err
}

// FetchOrLink is Fetch for a file that will only be read. If it can, it gives the cache's
// own copy a name in the task's directory of links. What dst holds is then of no use.
func (c *Client) FetchOrLink(ctx context.Context, item Item, dst *os.File, name string) (attributes Attributes, linked bool, err error) {
	if c.cache != nil && item.lookup != nil && c.cache.Holds(cache.MinBytes) {
		if file, err := item.lookup(ctx); err == nil && file.Version != "" && c.cache.Holds(file.Size) {
			attributes = attributesOf(file)
			linked, err = c.cache.Get(ctx, file, cache.Target{File: dst, Link: name}, func() (same bool, err error) {
				attributes, err = item.Fetch(ctx, dst)
				return attributes.Version == file.Version, err
			})
			return attributes, linked, err
		}
	}
	attributes, err = item.Fetch(ctx, dst)
	return attributes, false, err
}

// Warm puts a file in the cache, and nowhere else. Its error says why that could not be done.
func (c *Client) Warm(ctx context.Context, item Item) (cache.File, error) {
	if item.lookup == nil {
		return cache.File{}, ErrNotCached
	}
	file, err := item.lookup(ctx)
	switch {
	case err != nil:
		return file, withoutSecrets(err)
	case file.Version == "" || file.Size < cache.MinBytes:
		return file, ErrNotCached
	}
	return file, c.cache.Fill(ctx, file, func(dst *os.File) (same bool, _ error) {
		attributes, err := item.Fetch(ctx, dst)
		return attributes.Version == file.Version, err
	})
}

// ErrNotCached is the error of Warm for a file that no task would look for in the cache.
var ErrNotCached = fmt.Errorf("only a file on a server that has a version and at least %d KiB is cached", cache.MinBytes>>10)

// CacheName returns the cache.File.Name of what is at a URL.
func CacheName(settings protocol.Transfers, url string) string {
	url = settings.AsObject(url, protocol.Read)
	location, _ := tes.ParseLocation(url)
	if location.Scheme.HasBuckets() || location.Scheme == tes.SchemeDRS || location.Scheme == tes.SchemeFTP {
		return objectName(location)
	}
	return Redact(url)
}

func objectName(l tes.Location) string {
	return string(l.Scheme) + "://" + path.Join(l.Account, l.Host) + "/" + l.Path
}

// cacheOutput adds an object that was just stored, if its checksum shows that nobody has replaced it since.
func (c *Client) cacheOutput(ctx context.Context, e *endpoint, o Object, src *os.File) {
	if c.cache == nil {
		return
	}
	local, err := src.Stat()
	if err != nil || !c.cache.Holds(local.Size()) {
		return
	}
	info, err := e.stat(ctx, o)
	if err == nil && info.Size == local.Size() && len(info.Checksums) > 0 && info.Checksums.verify(ctx, src, info.Size) == nil {
		c.cache.Put(ctx, e.file(o, info), src)
	}
}

func (e *endpoint) file(o Object, info Info) cache.File {
	name := objectName(tes.Location{Scheme: e.Scheme(), Account: e.Account, Host: o.Bucket, Path: o.Key})
	return info.file(e.Server()+" "+name, name, info.Size)
}

// lookup returns nil for an object that is too small to be worth it. A listing gives no version, and is no proof that an object may be read.
func (e *endpoint) lookup(o Object, known Info) lookup {
	if known.Size < cache.MinBytes {
		return nil
	}
	return func(ctx context.Context) (_ cache.File, err error) {
		info := known
		if info.Version == "" {
			info, err = e.stat(ctx, o)
		}
		return e.file(o, info), err
	}
}
