// Package starter is Stowage's Go client. It submits, reads, follows and
// cancels tasks through Temporal and the archive: it needs no Kubernetes credentials and
// keeps no state but a cache, so any number of clients see the same tasks.
//
// A fault in what the caller passed is returned as a [fault.List], which names
// each field. Other errors that callers act on are the Err variables.
package starter

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/maypok86/otter/v2"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"golang.org/x/time/rate"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

// A Temporal namespace allows ten visibility calls a second in production, and
// its web UI needs some of them.
const (
	visibilityRate  = 5
	visibilityBurst = 3
)

// Client runs tasks. It is safe for concurrent use. Share one per process,
// since the cache and the limit on list calls belong to it.
type Client struct {
	follower
	temporal   client.Client
	dialed     bool
	history    *history
	visibility *rate.Limiter
	archive    archive.Archive
	// archived holds the JSON of the records that were last read from the archive. They never change.
	archived *otter.Cache[archive.Key, []byte]
}

// Option adjusts a Client.
type Option func(*Client)

// WithArchive names the installation's archive, which a client needs in order to submit a large task, and to read
// whole logs, or a task whose history Temporal has dropped. Without it, the variables of [api.EnvArchiveURL] and its like do.
func WithArchive(a api.Archive) Option { return func(c *Client) { c.archive = archive.Archive(a) } }

// New returns a Client that uses an existing connection, which must have
// Temporal's default data converter. The caller still owns the connection.
func New(temporal client.Client, options ...Option) *Client {
	c := &Client{
		temporal:   temporal,
		history:    newHistory(temporal),
		visibility: rate.NewLimiter(visibilityRate, visibilityBurst),
		archive:    archive.FromEnv(),
		archived:   newRecordCache(),
	}
	for _, apply := range options {
		apply(c)
	}
	c.follower = follower{c}
	return c
}

// Dial connects to Temporal and returns a Client that owns the connection. The
// zero options select localhost:7233 and the namespace "default".
func Dial(ctx context.Context, options client.Options, own ...Option) (*Client, error) {
	if options.Logger == nil {
		// Temporal's own default writes to stdout, among the program's data.
		options.Logger = log.NewStructuredLogger(slog.Default())
	}
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("connect to Temporal: %w", err)
	}
	c := New(temporal, own...)
	c.dialed = true
	return c, nil
}

// Close closes the connection if [Dial] opened it. Tasks go on running.
func (c *Client) Close() {
	if c.dialed {
		c.temporal.Close()
	}
}
