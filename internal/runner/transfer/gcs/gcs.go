// Package gcs is the transfer.Store of Google Cloud Storage.
package gcs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"github.com/stowage-dev/stowage/internal/runner/transfer"
)

const (
	pageSize = 1000
	// chunkBytes is held in memory for each large upload.
	chunkBytes = 8 << 20
)

type store struct {
	transfer.Connection
	// patient is client with a transport that retries, for the chunks of an upload.
	client, patient *storage.Client
	signing         signer
}

// Connect is a transfer.Connect.
func Connect(c transfer.Connection) (transfer.Store, error) {
	signing, err := newSigner(c)
	if err != nil {
		return nil, fmt.Errorf("%w for %s: %w", transfer.ErrNoCredentials, c.Server(), err)
	}
	s := &store{Connection: c, signing: signing}
	if s.client, err = newClient(c, signing); err == nil {
		s.patient, err = newClient(c, retrier{Connection: c, next: signing})
	}
	return s, err
}

func apiRoot(c transfer.Connection) string { return strings.TrimSuffix(c.URL, "/") + "/storage/v1/" }

func newClient(c transfer.Connection, transport http.RoundTripper) (*storage.Client, error) {
	// The transport signs. Left to itself, the library would look for the node's credentials.
	client, err := storage.NewClient(context.Background(), option.WithoutAuthentication(), option.WithHTTPClient(&http.Client{Transport: transport}),
		option.WithEndpoint(apiRoot(c)))
	if err == nil {
		client.SetRetry(storage.WithPolicy(storage.RetryNever))
	}
	return client, err
}

func convert(err error) error {
	refusal, ok := errors.AsType[*googleapi.Error](err)
	switch {
	case ok && refusal.Code == http.StatusBadRequest && strings.Contains(refusal.Message, "doesn't match calculated"):
		return fmt.Errorf("%w: %s", transfer.ErrCorrupt, refusal.Message)
	case ok:
		return transfer.StatusError{Status: refusal.Code, Message: refusal.Message}
	case errors.Is(err, storage.ErrObjectNotExist), errors.Is(err, storage.ErrBucketNotExist):
		return transfer.StatusError{Status: http.StatusNotFound, Message: err.Error()}
	}
	return err
}

func (s *store) Stat(ctx context.Context, o transfer.Object) (transfer.Info, error) {
	found, err := s.client.Bucket(o.Bucket).Object(o.Key).Attrs(ctx)
	if err != nil {
		return transfer.Info{}, convert(err)
	}
	return transfer.Info{
		Key: o.Key, Size: found.Size, Revision: strconv.FormatInt(found.Generation, 10),
		Attributes: transfer.FromMetadata(found.Metadata, found.Created, fmt.Sprint(found.Generation, found.Metageneration)),
		Checksums:  transfer.Checksums{{Algorithm: transfer.CRC32C, Sum: binary.BigEndian.AppendUint32(nil, found.CRC32C)}},
	}, nil
}

func (s *store) List(ctx context.Context, prefix transfer.Object, page string) (found []transfer.Info, next string, _ error) {
	var objects []*storage.ObjectAttrs
	query := &storage.Query{Prefix: prefix.Key, Projection: storage.ProjectionNoACL}
	next, err := iterator.NewPager(s.client.Bucket(prefix.Bucket).Objects(ctx, query), pageSize, page).NextPage(&objects)
	for _, object := range objects {
		found = append(found, transfer.Info{Key: object.Name, Size: object.Size})
	}
	return found, next, convert(err)
}

// Read takes two requests, since the answer with the content lacks the metadata.
func (s *store) Read(ctx context.Context, o transfer.Object) (io.ReadCloser, transfer.Info, error) {
	info, err := s.Stat(ctx, o)
	if err != nil || info.Size == 0 {
		return http.NoBody, info, err
	}
	body, err := s.ReadPart(ctx, o, info.Revision, transfer.Part{End: info.Size})
	if errors.Is(err, transfer.ErrReplaced) {
		err = fmt.Errorf("%w: %w", err, io.ErrUnexpectedEOF) // That makes it worth another try.
	}
	return body, info, err
}

// ReadPart makes its own request. The library's reader asks again without end when a body breaks off,
// and cannot keep Google from unpacking an object that is stored with gzip encoding.
func (s *store) ReadPart(ctx context.Context, o transfer.Object, revision string, part transfer.Part) (io.ReadCloser, error) {
	address := fmt.Sprintf("%sb/%s/o/%s?alt=media&generation=%s", apiRoot(s.Connection), url.PathEscape(o.Bucket), url.PathEscape(o.Key), revision)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", part.Start, part.End-1)}, "Accept-Encoding": {"gzip"}}
	response, err := s.signing.RoundTrip(request)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusPartialContent, response.StatusCode == http.StatusOK && part.Start == 0 && response.ContentLength == part.Size():
		return response.Body, nil
	case response.StatusCode == http.StatusNotFound:
		err = transfer.ErrReplaced
	default:
		err = transfer.StatusError{Status: response.StatusCode}
	}
	return nil, errors.Join(err, response.Body.Close())
}

func (s *store) Write(ctx context.Context, u transfer.Upload) error {
	sum, err := u.Sum(ctx, transfer.CRC32C, u.Whole())
	if err != nil {
		return err
	}
	if u.Size <= u.PartBytes {
		return s.Retry(ctx, func(ctx context.Context) error { return write(ctx, s.client, u, sum, 0) })
	}
	chunk := min(chunkBytes, int(u.PartBytes))
	if err := write(ctx, s.patient, u, sum, chunk); !errors.Is(err, transfer.ErrCorrupt) {
		return err
	}
	// Only the whole is checked, so only a fresh start can help.
	return write(ctx, s.patient, u, sum, chunk)
}

// write sends one request if chunk is zero.
func write(ctx context.Context, client *storage.Client, u transfer.Upload, sum []byte, chunk int) error {
	object := client.Bucket(u.Bucket).Object(u.Key)
	if u.IfAbsent {
		object = object.If(storage.Conditions{DoesNotExist: true})
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	w := object.NewWriter(ctx)
	w.ChunkSize, w.Metadata, w.ContentType = chunk, u.Metadata(), "application/octet-stream"
	w.CRC32C, w.SendCRC32C = binary.BigEndian.Uint32(sum), true
	if _, err := io.Copy(w, u.Open(u.Whole())); err != nil {
		return convert(err)
	}
	if err := w.Close(); err != nil {
		return convert(err)
	}
	if stored := w.Attrs(); stored.CRC32C != w.CRC32C || stored.Size != u.Size {
		return transfer.ErrCorrupt
	}
	return nil
}
