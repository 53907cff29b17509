package transfer

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"
)

const (
	// maxParts is the most that S3 takes in one multipart upload.
	maxParts         = 10_000
	maxListedUploads = 1000
	abortTimeout     = 5 * time.Second
)

// put sends straight from the file. Each request carries the MD5 sum of its
// body, which the server checks; that is why the body needs no signature.
func (e *endpoint) put(ctx context.Context, o object, src *os.File, keepOld bool) error {
	info, err := src.Stat()
	if err != nil {
		return err
	}
	// These go with the request that makes the object appear.
	var final minio.PutObjectOptions
	if keepOld {
		final.SetMatchETagExcept("*")
	}
	if info.Size() <= e.partBytes {
		final.UserMetadata = s3Metadata(info)
		return e.putWhole(ctx, o, src, info.Size(), final)
	}
	return e.putParts(ctx, multipart{endpoint: e, object: o, src: src, size: info.Size(), completion: final}, s3Metadata(info))
}

// putDir leaves a marker, without which the directory could not be an input.
func (e *endpoint) putDir(ctx context.Context, o object) error {
	if name, mounted := e.write.serves(o); mounted {
		_, err := makeDir(e.write.tree, name)
		return err
	}
	if o.key == "" {
		return nil
	}
	return e.putWhole(ctx, object{bucket: o.bucket, key: dirKey(o.key)}, strings.NewReader(""), 0, minio.PutObjectOptions{})
}

// putOptions adds what every upload to the endpoint has.
func (e *endpoint) putOptions(options minio.PutObjectOptions) (_ minio.PutObjectOptions, err error) {
	options.DisableContentSha256 = true
	if e.settings.KMSKeyID != "" {
		options.ServerSideEncryption, err = encrypt.NewSSEKMS(e.settings.KMSKeyID, nil)
	}
	return options, err
}

func (e *endpoint) putWhole(ctx context.Context, o object, src io.ReaderAt, size int64, options minio.PutObjectOptions) error {
	options, err := e.putOptions(options)
	if err != nil {
		return err
	}
	sum, err := encodedSum(ctx, "md5", src, span{end: size})
	if err != nil {
		return err
	}
	return e.call(ctx, func(ctx context.Context, api *minio.Core) error {
		_, err := api.PutObject(ctx, o.bucket, o.key, io.NewSectionReader(src, 0, size), size, sum, "", options)
		return err
	})
}

func (e *endpoint) putParts(ctx context.Context, u multipart, metadata map[string]string) error {
	options, err := e.putOptions(minio.PutObjectOptions{UserMetadata: metadata})
	if err != nil {
		return err
	}
	if u.crc, err = encodedSum(ctx, "crc32c", u.src, span{end: u.size}); err != nil {
		return err
	}
	options.UserMetadata[crcHeader] = u.crc
	// An upload may be begun and its ID never arrive, so the key is noted first.
	unnamed := upload{Server: e.settings.Server(), Bucket: u.bucket, Key: u.key}
	var requests atomic.Int32
	counted := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { requests.Add(1) }})
	if err = e.journal.started(unnamed); err == nil {
		err = e.call(counted, func(ctx context.Context, api *minio.Core) error {
			u.id, err = api.NewMultipartUpload(ctx, u.bucket, u.key, options)
			return err
		})
	}
	defer e.end(ctx, unnamed, requests.Load() > 1 || err != nil && !hasStatus(err, http.StatusForbidden))
	if err != nil {
		return err
	}
	named := upload{Server: e.settings.Server(), Bucket: u.bucket, Key: u.key, ID: u.id}
	if err = e.journal.started(named); err == nil {
		err = u.send(ctx)
	}
	e.end(ctx, named, err != nil)
	return err
}

// end takes an upload off the journal, unless it is unfinished and cannot be
// aborted. Stored parts are billed for, so this runs after a cancellation too.
func (e *endpoint) end(ctx context.Context, u upload, unfinished bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	if !unfinished || e.abort(ctx, u) == nil {
		e.journal.ended(u)
	}
}

// multipart is an upload that has been begun.
type multipart struct {
	*endpoint
	object
	id         string
	src        *os.File
	size       int64
	crc        string
	completion minio.PutObjectOptions
}

func (u multipart) send(ctx context.Context) error {
	partSize := max(u.partBytes, (u.size+maxParts-1)/maxParts)
	parts := make([]minio.CompletePart, (u.size+partSize-1)/partSize)
	err := inParts(ctx, u.size, partSize, func(ctx context.Context, part span) (err error) {
		parts[part.index], err = u.sendPart(ctx, part)
		return err
	})
	if err != nil {
		return err
	}
	completeErr := u.call(ctx, func(ctx context.Context, api *minio.Core) error {
		_, err := api.CompleteMultipartUpload(ctx, u.bucket, u.key, u.id, parts, u.completion)
		return err
	})
	// When an answer is lost, the next try finds the upload gone. So the object decides.
	if completeErr != nil && !uploadGone(completeErr) {
		return completeErr
	}
	switch info, err := u.stat(ctx, u.object); {
	case hasStatus(err, http.StatusForbidden):
		return completeErr // These credentials may only write.
	case err != nil:
		return cmp.Or(completeErr, err)
	case completeErr != nil && info.Headers.Get(crcHeader) != u.crc:
		return completeErr
	case info.Size != u.size:
		return fmt.Errorf("%d bytes were sent, but the object has %d", u.size, info.Size)
	}
	return nil
}

func (u multipart) sendPart(ctx context.Context, part span) (minio.CompletePart, error) {
	sum, err := encodedSum(ctx, "md5", u.src, part)
	if err != nil {
		return minio.CompletePart{}, err
	}
	sent := minio.CompletePart{PartNumber: part.index + 1}
	err = u.call(ctx, func(ctx context.Context, api *minio.Core) error {
		stored, err := api.PutObjectPart(ctx, u.bucket, u.key, u.id, sent.PartNumber,
			io.NewSectionReader(u.src, part.start, part.size()), part.size(),
			minio.PutObjectPartOptions{Md5Base64: sum, DisableContentSha256: true})
		sent.ETag = stored.ETag
		return err
	})
	return sent, err
}

// abort discards the parts of an upload. Absence is success.
func (e *endpoint) abort(ctx context.Context, u upload) error {
	if u.ID == "" {
		return e.abortEmpty(ctx, u)
	}
	err := e.call(ctx, func(ctx context.Context, api *minio.Core) error {
		return api.AbortMultipartUpload(ctx, u.Bucket, u.Key, u.ID)
	})
	if uploadGone(err) {
		return nil
	}
	return err
}

// abortEmpty aborts the uploads of a key that have no part. One whose ID never
// arrived has none, and another writer's has some within moments.
func (e *endpoint) abortEmpty(ctx context.Context, of upload) error {
	err := e.call(ctx, func(ctx context.Context, api *minio.Core) error {
		listed, err := api.ListMultipartUploads(ctx, of.Bucket, of.Key, "", "", "", maxListedUploads)
		for _, u := range listed.Uploads {
			if u.Key != of.Key {
				continue
			}
			parts, err := api.ListObjectParts(ctx, of.Bucket, u.Key, u.UploadID, 0, 1)
			if err == nil && len(parts.ObjectParts) == 0 {
				err = api.AbortMultipartUpload(ctx, of.Bucket, u.Key, u.UploadID)
			}
			if err != nil && !uploadGone(err) {
				return err
			}
		}
		return err
	})
	if hasStatus(err, http.StatusForbidden) || uploadGone(err) {
		return nil // No later try would find it either.
	}
	return err
}

func uploadGone(err error) bool {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return response.StatusCode == http.StatusNotFound || response.Code == minio.NoSuchUpload
}

func encodedSum(ctx context.Context, algorithm string, src io.ReaderAt, part span) (string, error) {
	sum, err := checksum(ctx, algorithm, io.NewSectionReader(src, part.start, part.size()))
	return base64.StdEncoding.EncodeToString(sum), err
}
