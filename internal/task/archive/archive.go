// Package archive stores what is too large for a task's history, or must outlast it, in a bucket or a folder.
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
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"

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

// file is one that list found. Its name is relative to the directory that was listed.
type file struct {
	name string
	size int64
}

// list returns the files that lie directly in a directory, in the order of their names. A missing directory has none.
func (a Archive) list(ctx context.Context, dir string) (files []file, _ error) {
	root, bucket, err := a.locate()
	if err != nil {
		return nil, err
	}
	if bucket == nil {
		return listFolder(root.Path, dir)
	}
	prefix := strings.TrimPrefix(path.Join(root.Path, dir), "/") + "/"
	for object := range bucket.ListObjectsIter(ctx, root.Host, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, object.Err
		}
		if !strings.HasSuffix(object.Key, "/") {
			files = append(files, file{name: strings.TrimPrefix(object.Key, prefix), size: object.Size})
		}
	}
	return files, ctx.Err()
}

func listFolder(root, dir string) (files []file, _ error) {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(root)
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, file{name: entry.Name(), size: info.Size()})
		}
	}
	return files, err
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
