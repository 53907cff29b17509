package transfer

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// Store is an object store. Retries, checks, parallel reads and the cache are the same for each, and are built on it.
// A Store does not retry. It reports what its server refuses as a StatusError.
type Store interface {
	Stat(ctx context.Context, o Object) (Info, error)
	// List returns a page of the objects whose keys begin with that of prefix, and the name of the next page or "".
	List(ctx context.Context, prefix Object, page string) (_ []Info, next string, _ error)
	// Read returns an object as it is stored, and describes the version that it returns.
	Read(ctx context.Context, o Object) (io.ReadCloser, Info, error)
	// ReadPart returns a part of one Info.Revision, or else ErrReplaced or status 412.
	ReadPart(ctx context.Context, o Object, revision string, part Part) (io.ReadCloser, error)
	// Write makes an object appear whole, with a checksum that the server has checked.
	// It may take many requests, and so passes each to Connection.Retry itself.
	Write(ctx context.Context, u Upload) error
}

// Connect returns the Store of an endpoint.
type Connect func(Connection) (Store, error)

// Connection is what a Store is made from.
type Connection struct {
	protocol.Endpoint
	Transport http.RoundTripper
	// Retry makes a request, and repeats it while it fails in a way that may pass.
	Retry func(ctx context.Context, request func(context.Context) error) error

	index   int
	journal *journal
}

// Secret returns a key of the endpoint's Secret, without the newline that one made from a file ends in.
func (c Connection) Secret(key protocol.SecretKey) string {
	return strings.TrimSpace(os.Getenv(c.Variable(c.index, key)))
}

// The errors of a Store, besides StatusError.
var (
	ErrNoCredentials = errors.New("no credentials")
	ErrReplaced      = errors.New("the object was replaced while it was being read")
	ErrCorrupt       = errors.New("the data does not match its checksum")
)

// Object names an object.
type Object struct{ Bucket, Key string }

// Info describes an object. That from a listing has only Key and Size.
type Info struct {
	// Key ends in a slash if the object marks a directory.
	Key  string
	Size int64
	Attributes
	// Revision differs for each content that the object has had.
	Revision string
	// Checksums are those of the whole content. One of them is enough.
	Checksums Checksums
}

// Upload is a file on its way to an object. A key that ends in a slash asks for the marker of a directory.
type Upload struct {
	Object
	Attributes
	Content io.ReaderAt
	Size    int64
	// IfAbsent makes the write fail with status 409 or 412 if the object exists.
	IfAbsent bool
	// PartBytes is the most that one request should carry.
	PartBytes int64
}

// Part is a stretch of an object.
type Part struct {
	Index      int
	Start, End int64
}

// Size returns the part's length.
func (p Part) Size() int64 { return p.End - p.Start }

// Whole returns the part that is all of the upload.
func (u Upload) Whole() Part { return Part{End: u.Size} }

// Open returns a part's content.
func (u Upload) Open(part Part) *io.SectionReader {
	return io.NewSectionReader(u.Content, part.Start, part.Size())
}

// Sum returns a checksum of a part.
func (u Upload) Sum(ctx context.Context, algorithm Algorithm, part Part) ([]byte, error) {
	return checksum(ctx, algorithm, u.Open(part))
}

// SendParts sends an upload in parallel, in at most limit parts, and returns what send returned for each, in order.
func SendParts[T any](ctx context.Context, u Upload, limit int64, send func(context.Context, Part) (T, error)) ([]T, error) {
	size := max(u.PartBytes, (u.Size+limit-1)/limit)
	sent := make([]T, (u.Size+size-1)/size)
	return sent, inParts(ctx, u.Size, size, func(ctx context.Context, part Part) (err error) {
		sent[part.Index], err = send(ctx, part)
		return err
	})
}
