package transfer

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/minio/crc64nvme"
)

// crcHeader holds the checksum of a whole multipart upload, whose ETag is none.
const crcHeader = "X-Amz-Meta-Stowage-Crc32c"

var errCorrupt = errors.New("the data does not match its checksum")

// algorithms are keyed by their names in headers, in lower case with no hyphen.
var algorithms = map[string]func() hash.Hash{
	"md5":       md5.New,
	"sha":       sha1.New,
	"sha1":      sha1.New,
	"sha256":    sha256.New,
	"sha512":    sha512.New,
	"crc32":     func() hash.Hash { return crc32.NewIEEE() },
	"crc32c":    func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) },
	"crc64nvme": func() hash.Hash { return crc64nvme.New() },
}

// digest is what a server says that a whole file hashes to.
type digest struct {
	algorithm string
	sum       []byte
}

type digests []digest

// add passes over an unknown algorithm or a malformed sum, which prove nothing.
func (d *digests) add(algorithm, encoded string) {
	algorithm = strings.ToLower(strings.ReplaceAll(strings.TrimSpace(algorithm), "-", ""))
	newHash, known := algorithms[algorithm]
	if encoded = strings.Trim(encoded, `:" `); !known || encoded == "" {
		return
	}
	for _, decode := range []func(string) ([]byte, error){base64.StdEncoding.DecodeString, hex.DecodeString} {
		if sum, err := decode(encoded); err == nil && len(sum) == newHash().Size() {
			*d = append(*d, digest{algorithm: algorithm, sum: sum})
			return
		}
	}
}

// httpDigests reads the headers of a response that holds a whole file.
func httpDigests(header http.Header) digests {
	var found digests
	found.add("md5", header.Get("Content-MD5"))
	for _, name := range []string{"Repr-Digest", "Content-Digest", "Digest"} {
		for field := range strings.SplitSeq(strings.Join(header.Values(name), ","), ",") {
			algorithm, sum, _ := strings.Cut(field, "=")
			found.add(algorithm, sum)
		}
	}
	return found
}

// s3Digests returns the cheapest checksum of a whole object, if it has one.
func s3Digests(header http.Header) digests {
	var found digests
	multipart := strings.Contains(header.Get("ETag"), "-")
	if !multipart || header.Get("X-Amz-Checksum-Type") == "FULL_OBJECT" {
		for _, algorithm := range []string{"crc64nvme", "crc32c", "crc32", "sha256", "sha1"} {
			found.add(algorithm, header.Get("X-Amz-Checksum-"+algorithm))
		}
	}
	if multipart {
		found.add("crc32c", header.Get(crcHeader))
	}
	// Under a KMS or customer key an ETag looks like an MD5 sum, but is not one.
	if !strings.HasPrefix(header.Get("X-Amz-Server-Side-Encryption"), "aws:kms") &&
		header.Get("X-Amz-Server-Side-Encryption-Customer-Algorithm") == "" {
		found.add("md5", header.Get("ETag"))
	}
	return found[:min(1, len(found))]
}

// verify reads the file back, so it checks what was stored and not only what
// was received.
func (d digests) verify(ctx context.Context, file *os.File, size int64) error {
	for _, want := range d {
		got, err := checksum(ctx, want.algorithm, io.NewSectionReader(file, 0, size))
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want.sum) {
			return fmt.Errorf("%w: its %s is %x, and the server gave %x", errCorrupt, want.algorithm, got, want.sum)
		}
	}
	return nil
}

func checksum(ctx context.Context, algorithm string, data io.Reader) ([]byte, error) {
	h := algorithms[algorithm]()
	if _, err := stream(ctx, h, data); err != nil {
		return nil, err
	}
	return h.Sum(nil), nil
}

// buffers are large enough that system calls do not bound a transfer, and are
// shared so that many small files do not keep the collector busy.
var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// stream is io.Copy that stops with its context.
func stream(ctx context.Context, dst io.Writer, src io.Reader) (int64, error) {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(dst, contextReader{ctx: ctx, src: src}, buffer[:])
}

type contextReader struct {
	ctx context.Context
	src io.Reader
}

func (r contextReader) Read(data []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.src.Read(data)
}
