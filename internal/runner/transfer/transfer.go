// Package transfer moves files between a task's directory and long-term
// storage: allowed directories of the worker, object stores, and
// web, FTP and DRS servers. A transfer
// that returns no error has been checked, and any of them can be repeated.
//
// Errors give the cause and leave the URL to the caller, who shows it through
// Redact.
package transfer

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// maxWaiting is the number of mounted writes that may wait for their objects
// while others are being copied.
const maxWaiting = 256

// Item is a file, or an empty directory, that a URL holds.
type Item struct {
	// Rel is a clean path below the URL, or "." for the URL itself.
	Rel string
	Dir bool
	// Fetch fills an empty file that is open for reading and writing. Client.Fetch does so through the cache.
	Fetch func(ctx context.Context, dst *os.File) (Attributes, error)
	// lookup is nil for a file that is never cached.
	lookup lookup
}

// Options are what a client knows of its task.
type Options struct {
	// Task names the task's temporary files.
	Task string
	// Journal is the path of a file in which unfinished work is noted for Tidy,
	// or "" for none. Its directory must exist.
	Journal string
	// Waits, if set, is told what transfers wait for whenever that changes, and
	// "" once none waits. It must not call the client.
	Waits func(message string)
	// Stores holds the kinds of object store besides S3.
	Stores map[tes.Scheme]Connect
}

// Client reaches the URLs of one task. It is safe for concurrent use.
type Client struct {
	settings  protocol.Transfers
	local     *local
	web       *web
	ftp       *ftpClient
	endpoints []*endpoint
	slots     *semaphore.Weighted
	hosts     *hosts
	journal   *journal
	cache     *cache.Cache
	// elsewhere tells of an input that was not read from the host in its URL.
	elsewhere atomic.Pointer[string]
}

// New returns a client for a task. It connects to nothing until it is used.
func New(settings protocol.Transfers, options Options) *Client {
	settings.Parallel = max(1, settings.Parallel)
	hosts, journal := newHosts(settings.RetryWindow, options.Waits), &journal{path: options.Journal}
	c := &Client{
		hosts:    hosts,
		journal:  journal,
		settings: settings,
		local:    newLocal(options.Task, settings.AllowedDirs, journal),
		web:      newWeb(settings.HTTP),
		ftp:      newFTP(settings.HTTP),
		slots:    semaphore.NewWeighted(int64(settings.Parallel)),
	}
	if settings.Cache != nil {
		c.cache = cache.New(*settings.Cache)
	}
	stores := map[tes.Scheme]Connect{tes.SchemeS3: connectS3}
	maps.Copy(stores, options.Stores)
	for i, e := range settings.Endpoints {
		c.endpoints = append(c.endpoints, newEndpoint(i, e, stores[e.Scheme()], hosts, journal))
	}
	return c
}

// Close releases the client's directories and connections, and removes the
// journal if nothing unfinished is left.
func (c *Client) Close() {
	if c.journal.begun && !c.Untidy() {
		_ = c.journal.remove() // If it stays, the next Tidy finds nothing to do.
	}
	c.local.close()
	c.web.client.CloseIdleConnections()
	for _, e := range c.endpoints {
		e.close()
	}
}

// Notes returns a line for each host that was waited for at some length, one if the cache failed, and one if a URL led to another host.
func (c *Client) Notes() []string {
	notes := append(c.hosts.notes(), c.cacheNotes()...)
	if note := c.elsewhere.Load(); note != nil {
		notes = append(notes, *note)
	}
	return notes
}

// List yields what a URL holds. The hint matters only where a bucket has both an
// object and a prefix of one name. An error for which tree.Unreadable holds is
// about one entry of a directory; the caller should stop at any other.
func (c *Client) List(ctx context.Context, url string, hint tes.FileType) iter.Seq2[Item, error] {
	if object := c.settings.AsObject(url, protocol.Read); object != url {
		return c.listEither(ctx, object, url, hint)
	}
	return c.list(ctx, url, hint, protocol.Read)
}

// ListOutput is List for the directory at an output's URL. It uses the credentials that write there.
func (c *Client) ListOutput(ctx context.Context, url string) iter.Seq2[Item, error] {
	return c.list(ctx, url, tes.Directory, protocol.Write)
}

func (c *Client) list(ctx context.Context, url string, hint tes.FileType, access protocol.Access) iter.Seq2[Item, error] {
	location, err := tes.ParseLocation(url)
	if err != nil {
		return only(Item{}, err)
	}
	switch location.Scheme {
	case tes.SchemeFile:
		if decoded, encoded := tes.Decoded(url); encoded && c.local.lacks(location.Path) {
			location, _ = tes.ParseLocation(decoded) // Decoded has checked it.
		}
		return c.local.list(location.Path)
	case tes.SchemeS3, tes.SchemeGCS, tes.SchemeAzure:
		e, err := c.endpoint(location, access)
		if err != nil {
			return only(Item{}, err)
		}
		return e.list(ctx, Object{Bucket: location.Host, Key: location.Path}, hint)
	case tes.SchemeFTP:
		return c.ftpServer(url, location).list(ctx)
	case tes.SchemeDRS:
		return c.drsServer(location).list(ctx, location.Path)
	default:
		return only(c.web.item(c.hosts.named(location.Host), link{url: url}), nil)
	}
}

// Window is the number of calls to Put that are worth having under way. Only
// Transfers.Parallel of them copy at once; the rest wait for mounted writes.
func (c *Client) Window() int {
	if slices.ContainsFunc(c.settings.Endpoints, func(e protocol.Endpoint) bool { return e.Write != nil }) {
		return c.settings.Parallel + maxWaiting
	}
	return c.settings.Parallel
}

// Put stores a newly opened regular file at a URL.
func (c *Client) Put(ctx context.Context, url string, src *os.File) error {
	return c.put(ctx, url, src, false)
}

// put with keepOld makes the write depend on the URL being free, where the store can.
func (c *Client) put(ctx context.Context, url string, src *os.File, keepOld bool) error {
	location, e, err := c.destination(url)
	if err != nil {
		return err
	}
	if e == nil {
		return c.inSlot(ctx, func() error { return c.local.put(ctx, location.Path, src, keepOld) })
	}
	if err := c.journal.begin(); err != nil {
		return err
	}
	target := Object{Bucket: location.Host, Key: location.Path}
	name, mounted := e.write.serves(target)
	if !mounted {
		return c.inSlot(ctx, func() error {
			err := e.put(ctx, target, src, keepOld)
			if err == nil {
				c.cacheOutput(ctx, e, target, src)
			}
			return err
		})
	}
	if err := c.inSlot(ctx, func() error { return e.write.put(ctx, name, src) }); err != nil {
		return err
	}
	return e.await(ctx, target, src)
}

// Flush makes all that Put, Create and PutDir have stored durable. It must succeed before the
// task's own copies are given up.
func (c *Client) Flush() error { return c.local.flusher.flush() }

// PutDir stores an empty directory at a URL.
func (c *Client) PutDir(ctx context.Context, url string) error {
	location, e, err := c.destination(url)
	switch {
	case err != nil:
		return err
	case e == nil:
		return c.local.putDir(location.Path)
	}
	return e.putDir(ctx, Object{Bucket: location.Host, Key: location.Path})
}

// destination returns a nil endpoint for a file URL.
func (c *Client) destination(url string) (tes.Location, *endpoint, error) {
	location, err := tes.ParseLocation(url)
	if err != nil || location.Scheme == tes.SchemeFile {
		return location, nil, err
	}
	if !location.Scheme.HasBuckets() {
		return location, nil, fmt.Errorf("%s URLs cannot be written", location.Scheme)
	}
	e, err := c.endpoint(location, protocol.Write)
	return location, e, err
}

func (c *Client) endpoint(object tes.Location, access protocol.Access) (*endpoint, error) {
	i := c.settings.Select(object, access)
	if i < 0 {
		return nil, fmt.Errorf("no entry of %s lets tasks %s there", protocol.Sections[object.Scheme], access)
	}
	return c.endpoints[i], nil
}

func (c *Client) inSlot(ctx context.Context, work func() error) error {
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.slots.Release(1)
	return work()
}

func only(item Item, err error) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) { yield(item, err) }
}

// Redact returns a URL without the parts that can hold a credential.
func Redact(url string) string {
	scheme, rest, found := strings.Cut(url, "://")
	if !found || strings.HasPrefix(url, "/") || strings.EqualFold(scheme, string(tes.SchemeFile)) {
		return url
	}
	if end := strings.IndexAny(rest, "?#"); end >= 0 {
		rest = rest[:end]
	}
	authority, _, _ := strings.Cut(rest, "/")
	if tes.Scheme(strings.ToLower(scheme)).HasBuckets() && strings.Contains(authority, ":") {
		authority = rest // No bucket has a colon, and a secret key may have a slash.
	}
	return scheme + "://" + rest[strings.LastIndex(authority, "@")+1:]
}
