// Package archive stores what is too large for a task's history, in a bucket or a folder.
package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/semaphore"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/s3auth"
)

// Archive is an installation's.
type Archive api.Archive

// FromEnv returns the one that this process's variables describe.
func FromEnv() Archive {
	return Archive{URL: os.Getenv(api.EnvArchiveURL), Endpoint: os.Getenv(api.EnvArchiveEndpoint), Region: os.Getenv(api.EnvArchiveRegion)}
}

// PutInputs returns once a task's inputs are durable.
func (a Archive) PutInputs(ctx context.Context, inputs []tes.Input) (*api.ArchivedInputs, error) {
	sealed, key, size, err := protocol.SealInputs(inputs)
	if err == nil {
		err = a.put(ctx, protocol.ArchivedName(key), sealed)
	}
	if err != nil {
		return nil, fmt.Errorf("store the task's inputs in the archive %s: %w", a.URL, err)
	}
	return &api.ArchivedInputs{Key: key, Count: len(inputs), Bytes: size}, nil
}

// inMemory bounds the inputs that the activities of one process hold at once, by the size of their JSON.
var inMemory = semaphore.NewWeighted(2 * tes.MaxLargeTaskBytes)

// HoldInputs is Inputs for a caller that needs them until ctx ends. It waits while others hold too many.
func (a Archive) HoldInputs(ctx context.Context, archived api.ArchivedInputs) ([]tes.Input, error) {
	weight := min(max(archived.Bytes, 1), tes.MaxLargeTaskBytes)
	if err := inMemory.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { inMemory.Release(weight) })
	return a.Inputs(ctx, archived.Key)
}

// Inputs returns an api.PermanentError if another try would not help.
func (a Archive) Inputs(ctx context.Context, key []byte) (inputs []tes.Input, _ error) {
	if a.URL == "" {
		return nil, api.Permanentf("the task's inputs are in an archive, and archive.url is not set")
	}
	file, err := a.open(ctx, protocol.ArchivedName(key))
	if err == nil {
		defer file.Close()
		inputs, err = protocol.OpenInputs(file, key)
	}
	if err == nil {
		return inputs, nil
	}
	err = fmt.Errorf("read the task's inputs from the archive %s: %w", a.URL, err)
	if refusal, _ := errors.AsType[minio.ErrorResponse](err); refusal.Code == minio.NoSuchKey || refusal.Code == minio.NoSuchBucket ||
		errors.Is(err, fs.ErrNotExist) || errors.Is(err, protocol.ErrDamagedInputs) {
		return nil, api.Permanentf("%v", err)
	}
	return nil, err
}

func (a Archive) put(ctx context.Context, name string, content []byte) error {
	root, bucket, err := a.locate()
	switch {
	case err != nil:
		return err
	case bucket == nil:
		return writeFile(root.Path, name, content)
	}
	_, err = bucket.PutObject(ctx, root.Host, path.Join(root.Path, name), bytes.NewReader(content), int64(len(content)),
		minio.PutObjectOptions{SendContentMd5: true, DisableMultipart: true, DisableContentSha256: true})
	return err
}

func (a Archive) open(ctx context.Context, name string) (io.ReadCloser, error) {
	root, bucket, err := a.locate()
	switch {
	case err != nil:
		return nil, err
	case bucket == nil:
		return os.Open(filepath.Join(root.Path, name))
	}
	return bucket.GetObject(ctx, root.Host, path.Join(root.Path, name), minio.GetObjectOptions{})
}

// locate returns no client for a folder.
func (a Archive) locate() (tes.Location, *minio.Client, error) {
	root, err := tes.ParseLocation(a.URL)
	if err != nil || root.Scheme == tes.SchemeFile {
		return root, nil, err
	}
	address, err := url.Parse(cmp.Or(a.Endpoint, protocol.AmazonS3))
	if err != nil || root.Scheme != tes.SchemeS3 {
		return root, nil, errors.New("it must be a file:// URL, or an s3:// URL whose endpoint is an HTTP one")
	}
	keys := s3auth.Keys(api.EnvArchivePrefix)
	if keys == nil {
		if keys, err = s3auth.Pod(); err != nil {
			return root, nil, fmt.Errorf("%w; set %s%s and %[2]s%[4]s", err, api.EnvArchivePrefix, protocol.AccessKeyID, protocol.SecretAccessKey)
		}
	}
	client, err := minio.New(address.Host, &minio.Options{Creds: keys, Secure: address.Scheme == "https", Region: a.Region, Transport: http.DefaultTransport})
	return root, client, err
}

// writeFile makes the file's own folder, but not the root: where that is missing, it is not mounted.
// Any user may add to the folder, since each process that submits tasks may run as another.
func writeFile(root, name string, content []byte) error {
	dir := filepath.Join(root, path.Dir(name))
	if err := os.Mkdir(dir, 0o700); err == nil {
		_ = os.Chmod(dir, fs.ModePerm) // A filesystem with fixed modes refuses this, and may still serve.
	}
	part, err := os.CreateTemp(dir, ".part-")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	_, err = part.Write(content)
	_ = part.Chmod(0o444) // The content is encrypted.
	if err := cmp.Or(err, part.Sync(), part.Close()); err != nil {
		return err
	}
	return cmp.Or(os.Rename(part.Name(), filepath.Join(root, name)), syncDir(dir), syncDir(root))
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
