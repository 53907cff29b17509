package transfer

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

const (
	// storeSilence leaves time for a server to assemble an upload from its parts.
	storeSilence = 3 * time.Minute
	// partBytes is the usual length of one part of a large object.
	partBytes = 16 << 20
	// streams is the number of parts of one object in flight at once.
	streams = 8
)

// endpoint is one service that the operator has named.
type endpoint struct {
	Connection
	transport watchedTransport
	// store is lazy, so that missing credentials fail only the tasks that need them.
	store       func() (Store, error)
	read, write *route
	host        *host
	partBytes   int64
}

func newEndpoint(index int, settings protocol.Endpoint, connect Connect, hosts *hosts, journal *journal) *endpoint {
	_, name, _ := strings.Cut(Redact(settings.URL), "://")
	e := &endpoint{
		// The operator chose this address, so it needs no guard.
		transport: newTransport(http.ProxyFromEnvironment, nil, storeSilence),
		read:      newRoute(settings.Bucket, settings.Read),
		write:     newRoute(settings.Bucket, settings.Write),
		host:      hosts.named(strings.TrimSuffix(name, "/")),
		partBytes: partBytes,
	}
	e.Connection = Connection{Endpoint: settings, Transport: e.transport, Retry: e.host.retry, index: index, journal: journal}
	e.store = sync.OnceValues(func() (Store, error) {
		if connect == nil {
			return nil, fmt.Errorf("%s:// URLs need the program %s", settings.Scheme(), protocol.CloudProgram)
		}
		return connect(e.Connection)
	})
	return e
}

func (e *endpoint) close() {
	e.transport.CloseIdleConnections()
	e.read.close()
	e.write.close()
}

// call makes a request, and repeats it while it fails in a way that may pass.
func (e *endpoint) call(ctx context.Context, request func(context.Context, Store) error) error {
	store, err := e.store()
	if err != nil {
		return err
	}
	return e.Retry(ctx, func(ctx context.Context) error { return request(ctx, store) })
}

func (e *endpoint) stat(ctx context.Context, o Object) (info Info, err error) {
	err = e.call(ctx, func(ctx context.Context, store Store) error {
		info, err = store.Stat(ctx, o)
		return err
	})
	return info, err
}

func (e *endpoint) put(ctx context.Context, o Object, src *os.File, ifAbsent bool) error {
	info, err := src.Stat()
	if err != nil {
		return err
	}
	return e.upload(ctx, Upload{Object: o, Attributes: fileAttributes(info), Content: src, Size: info.Size(), IfAbsent: ifAbsent})
}

// putDir leaves a marker, without which the directory could not be an input.
func (e *endpoint) putDir(ctx context.Context, o Object) error {
	if name, mounted := e.write.serves(o); mounted {
		_, err := makeDir(e.write.tree, name)
		return err
	}
	if o.Key == "" {
		return nil
	}
	return e.upload(ctx, Upload{Object: Object{Bucket: o.Bucket, Key: dirKey(o.Key)}, Content: strings.NewReader("")})
}

func (e *endpoint) upload(ctx context.Context, u Upload) error {
	store, err := e.store()
	if err != nil {
		return err
	}
	u.PartBytes = e.partBytes
	return withoutURL(store.Write(ctx, u)) // That of an upload may be all that it takes to go on with it.
}
