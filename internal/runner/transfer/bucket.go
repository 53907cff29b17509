package transfer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// Bucket is one S3 bucket, for a caller that holds its objects in memory. It has the retries of a task's transfers.
type Bucket struct {
	name     string
	endpoint *endpoint
	s3       *s3Store
}

// OpenBucket returns service.Bucket, and connects to nothing yet. A request is
// tried again for as long as window. waits is like Options.Waits.
func OpenBucket(service protocol.Endpoint, keys *credentials.Credentials, window time.Duration, waits func(string)) (*Bucket, error) {
	e := newEndpoint(0, service, nil, newHosts(window, waits), nil)
	s3, err := newS3Store(e.Connection, keys)
	return &Bucket{name: service.Bucket, endpoint: e, s3: s3}, err
}

// Close releases the bucket's connections.
func (b *Bucket) Close() { b.endpoint.close() }

// Put stores an object with one request.
func (b *Bucket) Put(ctx context.Context, key string, content []byte) error {
	size := int64(len(content))
	return b.s3.Write(ctx, Upload{Object: Object{Bucket: b.name, Key: key}, Content: bytes.NewReader(content), Size: size, PartBytes: size})
}

// Read gives use an object from its start, and again after an outage or an ErrCorrupt.
func (b *Bucket) Read(ctx context.Context, key string, use func(content io.Reader, size int64) error) error {
	return b.s3.call(ctx, func(ctx context.Context) error {
		body, info, _, err := b.s3.api.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		defer body.Close()
		return use(body, info.Size)
	})
}

// Children lists the objects and the folders whose keys go one level beyond prefix. A folder's key ends in a slash.
func (b *Bucket) Children(ctx context.Context, prefix string) (found []Info, _ error) {
	err := b.s3.call(ctx, func(ctx context.Context) error {
		found = nil
		for info := range b.s3.api.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
			if info.Err != nil {
				return info.Err
			}
			if info.Key != prefix {
				found = append(found, Info{Key: info.Key, Size: info.Size})
			}
		}
		// The library ends a listing in silence when ctx ends.
		return ctx.Err()
	})
	return found, err
}

// Delete removes an object. It accepts absence.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	err := b.s3.call(ctx, func(ctx context.Context) error {
		return b.s3.api.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{})
	})
	if Absent(err) {
		return nil
	}
	return err
}

// Absent reports whether a server has said that an object, or its bucket, does not exist.
func Absent(err error) bool { return hasStatus(err, http.StatusNotFound) }

// Refused reports whether a server has answered in a way that no later try would change.
func Refused(err error) bool {
	_, answered := errors.AsType[StatusError](err)
	return answered && classify(err) == final
}
