package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/s3auth"
)

// s3Store is the Store of an S3 service.
type s3Store struct {
	Connection
	api *minio.Core
}

func connectS3(c Connection) (Store, error) {
	return newS3Store(c, nil)
}

// newS3Store signs with the endpoint's own identity if signer is nil.
func newS3Store(c Connection, signer *credentials.Credentials) (*s3Store, error) {
	address, err := url.Parse(c.URL)
	if err != nil {
		return nil, fmt.Errorf("GenericS3 Endpoint: %w", withoutURL(err))
	}
	if signer == nil {
		if signer, err = s3Identity(c); err != nil {
			return nil, fmt.Errorf("%w for %s: %w", ErrNoCredentials, address.Host, err)
		}
	}
	api, err := minio.NewCore(address.Host, &minio.Options{
		Creds:     signer,
		Secure:    address.Scheme == "https",
		Region:    c.Region,
		Transport: c.Transport,
		// The library needs a second try to follow a bucket to its region. Our own
		// retries do the rest, because they also cover a body that breaks off.
		MaxRetries: 2,
	})
	return &s3Store{Connection: c, api: api}, err
}

func s3Identity(c Connection) (*credentials.Credentials, error) {
	switch c.Identity {
	case protocol.IdentityAnonymous:
		return credentials.NewStatic("", "", "", credentials.SignatureAnonymous), nil
	case protocol.IdentitySecret:
		if keys := s3auth.Keys(c.Variable(c.index, "")); keys != nil {
			return keys, nil
		}
		return nil, fmt.Errorf("its CredentialsSecret must hold %s and %s", protocol.AccessKeyID, protocol.SecretAccessKey)
	case protocol.IdentityPod:
		own, err := s3auth.Pod()
		if err != nil {
			err = fmt.Errorf("%w; bind a role to the worker's ServiceAccount, or set CredentialsSecret or Anonymous", err)
		}
		return own, err
	}
	return nil, fmt.Errorf("the identity %q is unknown", c.Identity)
}

func s3Error(err error) error {
	if response, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return StatusError{Status: response.StatusCode, Code: response.Code, Message: response.Error()}
	}
	return err
}

func withChecksums() minio.GetObjectOptions {
	var options minio.GetObjectOptions
	options.Set("X-Amz-Checksum-Mode", "ENABLED")
	return options
}

func s3Info(o Object, info minio.ObjectInfo, header http.Header) Info {
	return Info{Key: o.Key, Size: info.Size, Attributes: s3Attributes(header), Revision: info.ETag, Checksums: s3Checksums(header)}
}

func (s *s3Store) Stat(ctx context.Context, o Object) (Info, error) {
	info, err := s.api.StatObject(ctx, o.Bucket, o.Key, withChecksums())
	return s3Info(o, info, info.Headers), s3Error(err)
}

// List leaves its request behind if ctx ends. The library's call for one page takes no context.
func (s *s3Store) List(ctx context.Context, prefix Object, page string) (found []Info, next string, _ error) {
	var result minio.ListBucketV2Result
	listed := make(chan error, 1)
	go func() {
		var err error
		result, err = s.api.ListObjectsV2(prefix.Bucket, prefix.Key, "", page, "", 0)
		listed <- err
	}()
	select {
	case <-ctx.Done():
		return nil, "", ctx.Err()
	case err := <-listed:
		for _, info := range result.Contents {
			found = append(found, Info{Key: info.Key, Size: info.Size})
		}
		if result.IsTruncated {
			next = result.NextContinuationToken
		}
		return found, next, s3Error(err)
	}
}

func (s *s3Store) Read(ctx context.Context, o Object) (io.ReadCloser, Info, error) {
	body, info, header, err := s.api.GetObject(ctx, o.Bucket, o.Key, withChecksums())
	return body, s3Info(o, info, header), s3Error(err)
}

func (s *s3Store) ReadPart(ctx context.Context, o Object, etag string, part Part) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if err := errors.Join(options.SetMatchETag(etag), options.SetRange(part.Start, part.End-1)); err != nil {
		return nil, err
	}
	body, info, _, err := s.api.GetObject(ctx, o.Bucket, o.Key, options)
	switch {
	case err != nil:
		return nil, s3Error(err)
	case info.ETag != etag:
		err = ErrReplaced
	case info.Size != part.Size():
		err = fmt.Errorf("the server answered a range of %d bytes with %d", part.Size(), info.Size)
	default:
		return body, nil
	}
	return nil, errors.Join(err, body.Close())
}
