package transfer

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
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

func (s *s3Store) call(ctx context.Context, request func(context.Context) error) error {
	return s.Retry(ctx, func(ctx context.Context) error { return s3Error(request(ctx)) })
}

// Write sends straight from the file. Each request carries the MD5 sum of its
// body, which the server checks; that is why the body needs no signature.
func (s *s3Store) Write(ctx context.Context, u Upload) (err error) {
	options := minio.PutObjectOptions{UserMetadata: s3Metadata(u.Attributes), DisableContentSha256: true}
	if s.KMSKeyID != "" {
		if options.ServerSideEncryption, err = encrypt.NewSSEKMS(s.KMSKeyID, nil); err != nil {
			return err
		}
	}
	if u.Size > u.PartBytes {
		return multipart{s3Store: s, upload: u}.put(ctx, options)
	}
	sum, err := encodedSum(ctx, u, MD5, u.Whole())
	if err != nil {
		return err
	}
	if u.IfAbsent {
		options.SetMatchETagExcept("*")
	}
	return s.call(ctx, func(ctx context.Context) error {
		_, err := s.api.PutObject(ctx, u.Bucket, u.Key, u.Open(u.Whole()), u.Size, sum, "", options)
		return err
	})
}

// multipart is an upload in parts.
type multipart struct {
	*s3Store
	upload  Upload
	id, crc string
}

func (m multipart) put(ctx context.Context, options minio.PutObjectOptions) (err error) {
	u := m.upload
	if m.crc, err = encodedSum(ctx, u, CRC32C, u.Whole()); err != nil {
		return err
	}
	options.UserMetadata[crcHeader] = m.crc
	// An upload may be begun and its ID never arrive, so the key is noted first.
	unnamed := upload{Server: m.Server(), Bucket: u.Bucket, Key: u.Key}
	var requests atomic.Int32
	counted := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { requests.Add(1) }})
	if err = m.journal.started(unnamed); err == nil {
		err = m.call(counted, func(ctx context.Context) error {
			m.id, err = m.api.NewMultipartUpload(ctx, u.Bucket, u.Key, options)
			return err
		})
	}
	defer m.end(ctx, unnamed, requests.Load() > 1 || err != nil && !hasStatus(err, http.StatusForbidden))
	if err != nil {
		return err
	}
	named := unnamed
	named.ID = m.id
	if err = m.journal.started(named); err == nil {
		err = m.send(ctx)
	}
	m.end(ctx, named, err != nil)
	return err
}

// end takes an upload off the journal, unless it is unfinished and cannot be
// aborted. Stored parts are billed for, so this runs after a cancellation too.
func (s *s3Store) end(ctx context.Context, u upload, unfinished bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	if !unfinished || s.abort(ctx, u) == nil {
		s.journal.ended(u)
	}
}

func (m multipart) send(ctx context.Context) error {
	u := m.upload
	parts, err := SendParts(ctx, u, maxParts, m.sendPart)
	if err != nil {
		return err
	}
	var completion minio.PutObjectOptions
	if u.IfAbsent {
		completion.SetMatchETagExcept("*")
	}
	completeErr := m.call(ctx, func(ctx context.Context) error {
		_, err := m.api.CompleteMultipartUpload(ctx, u.Bucket, u.Key, m.id, parts, completion)
		return err
	})
	// When an answer is lost, the next try finds the upload gone. So the object decides.
	if completeErr != nil && !uploadGone(completeErr) {
		return completeErr
	}
	var info minio.ObjectInfo
	switch err := m.call(ctx, func(ctx context.Context) (err error) {
		info, err = m.api.StatObject(ctx, u.Bucket, u.Key, withChecksums())
		return err
	}); {
	case hasStatus(err, http.StatusForbidden):
		return completeErr // These credentials may only write.
	case err != nil:
		return cmp.Or(completeErr, err)
	case completeErr != nil && info.Headers.Get(crcHeader) != m.crc:
		return completeErr
	case info.Size != u.Size:
		return fmt.Errorf("%d bytes were sent, but the object has %d", u.Size, info.Size)
	}
	return nil
}

func (m multipart) sendPart(ctx context.Context, part Part) (minio.CompletePart, error) {
	u := m.upload
	sum, err := encodedSum(ctx, u, MD5, part)
	if err != nil {
		return minio.CompletePart{}, err
	}
	sent := minio.CompletePart{PartNumber: part.Index + 1}
	err = m.call(ctx, func(ctx context.Context) error {
		stored, err := m.api.PutObjectPart(ctx, u.Bucket, u.Key, m.id, sent.PartNumber, u.Open(part), part.Size(),
			minio.PutObjectPartOptions{Md5Base64: sum, DisableContentSha256: true})
		sent.ETag = stored.ETag
		return err
	})
	return sent, err
}

// abort discards the parts of an upload. Absence is success.
func (s *s3Store) abort(ctx context.Context, u upload) error {
	if u.ID == "" {
		return s.abortEmpty(ctx, u)
	}
	err := s.call(ctx, func(ctx context.Context) error { return s.api.AbortMultipartUpload(ctx, u.Bucket, u.Key, u.ID) })
	if uploadGone(err) {
		return nil
	}
	return err
}

// abortEmpty aborts the uploads of a key that have no part. One whose ID never
// arrived has none, and another writer's has some within moments.
func (s *s3Store) abortEmpty(ctx context.Context, of upload) error {
	err := s.call(ctx, func(ctx context.Context) error {
		listed, err := s.api.ListMultipartUploads(ctx, of.Bucket, of.Key, "", "", "", maxListedUploads)
		for _, u := range listed.Uploads {
			if u.Key != of.Key {
				continue
			}
			parts, err := s.api.ListObjectParts(ctx, of.Bucket, u.Key, u.UploadID, 0, 1)
			if err == nil && len(parts.ObjectParts) == 0 {
				err = s.api.AbortMultipartUpload(ctx, of.Bucket, u.Key, u.UploadID)
			}
			if err != nil && !uploadGone(s3Error(err)) {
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
	refusal, _ := errors.AsType[StatusError](err)
	return refusal.Status == http.StatusNotFound || refusal.Code == minio.NoSuchUpload
}

func encodedSum(ctx context.Context, u Upload, algorithm Algorithm, part Part) (string, error) {
	sum, err := u.Sum(ctx, algorithm, part)
	return base64.StdEncoding.EncodeToString(sum), err
}
