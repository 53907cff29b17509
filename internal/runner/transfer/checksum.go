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

// Algorithm is a kind of checksum.
type Algorithm string

// The algorithms that a Store needs by name.
const (
	MD5    Algorithm = "md5"
	CRC32C Algorithm = "crc32c"
)

// algorithms are keyed by their names in headers, in lower case with no hyphen.
var algorithms = map[Algorithm]func() hash.Hash{
	MD5:         md5.New,
	"sha":       sha1.New,
	"sha1":      sha1.New,
	"sha256":    sha256.New,
	"sha512":    sha512.New,
	"crc32":     func() hash.Hash { return crc32.NewIEEE() },
	CRC32C:      func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) },
	"crc64nvme": func() hash.Hash { return crc64nvme.New() },
}

// Checksum is what a server says that a whole file hashes to.
type Checksum struct {
	Algorithm Algorithm
	Sum       []byte
	// inMetadata is set for one that Stowage stored beside the content, and that may have been carried over to other content.
	inMetadata bool
}

// Checksums are those of one file.
type Checksums []Checksum

// add passes over an unknown algorithm or a malformed sum, which prove nothing.
func (d *Checksums) add(name, encoded string) {
	algorithm := Algorithm(strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "-", "")))
	newHash, known := algorithms[algorithm]
	if encoded = strings.Trim(encoded, `:" `); !known || encoded == "" {
		return
	}
	for _, decode := range []func(string) ([]byte, error){base64.StdEncoding.DecodeString, hex.DecodeString} {
		if sum, err := decode(encoded); err == nil && len(sum) == newHash().Size() {
			*d = append(*d, Checksum{Algorithm: algorithm, Sum: sum})
			return
		}
	}
}

// httpChecksums reads the headers of a response that holds a whole file.
func httpChecksums(header http.Header) Checksums {
	var found Checksums
	found.add("md5", header.Get("Content-MD5"))
	for _, name := range []string{"Repr-Digest", "Content-Digest", "Digest"} {
		for field := range strings.SplitSeq(strings.Join(header.Values(name), ","), ",") {
			algorithm, sum, _ := strings.Cut(field, "=")
			found.add(algorithm, sum)
		}
	}
	return found
}

// s3Checksums returns the cheapest checksum of a whole object, if it has one.
func s3Checksums(header http.Header) Checksums {
	var found Checksums
	multipart := strings.Contains(header.Get("ETag"), "-")
	if !multipart || header.Get("X-Amz-Checksum-Type") == "FULL_OBJECT" {
		for _, algorithm := range []string{"crc64nvme", "crc32c", "crc32", "sha256", "sha1"} {
			found.add(algorithm, header.Get("X-Amz-Checksum-"+algorithm))
		}
	}
	if multipart && len(found) == 0 {
		if found.add("crc32c", header.Get(crcHeader)); len(found) > 0 {
			found[0].inMetadata = true
		}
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
func (d Checksums) verify(ctx context.Context, file *os.File, size int64) error {
	for _, want := range d {
		got, err := checksum(ctx, want.Algorithm, io.NewSectionReader(file, 0, size))
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want.Sum) {
			return fmt.Errorf("%w: its %s is %x, and the server gave %x", ErrCorrupt, want.Algorithm, got, want.Sum)
		}
	}
	return nil
}

func checksum(ctx context.Context, algorithm Algorithm, data io.Reader) ([]byte, error) {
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
