// Package archive stores what is too large for a task's history, or must outlast it, in a bucket or a folder.
// docs/archive.md gives the layout.
package archive

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/stowage-dev/stowage/api"
)

// Archive is an installation's.
type Archive api.Archive

// FromEnv returns the one that this process's variables describe.
func FromEnv() Archive {
	return Archive{
		URL: os.Getenv(api.EnvArchiveURL), Endpoint: os.Getenv(api.EnvArchiveEndpoint), Region: os.Getenv(api.EnvArchiveRegion),
		PayloadKeysDir: os.Getenv(api.EnvPayloadKeysDir),
	}
}

// Probe tries each right that Stowage's own processes need.
func (a Archive) Probe(ctx context.Context) error {
	dir := path.Join(recordsDir, ".probe-"+rand.Text())
	name := path.Join(dir, "probe")
	if err := a.put(ctx, name, nil); err != nil {
		return err
	}
	_, err := a.read(ctx, name)
	return cmp.Or(err, a.removeDir(ctx, dir))
}

func (a Archive) put(ctx context.Context, name string, content []byte) error {
	root, bucket, err := a.locate()
	switch {
	case err != nil:
		return err
	case bucket == nil:
		return changeFolder(ctx, func() error { return writeFile(root.Path, name, content) })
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

// maxReadBytes is several times the largest record.
const maxReadBytes = 16 << 20

// read returns a small file. Its error for a missing one is fs.ErrNotExist.
func (a Archive) read(ctx context.Context, name string) ([]byte, error) {
	return a.readUpTo(ctx, name, maxReadBytes)
}

func (a Archive) readUpTo(ctx context.Context, name string, limit int64) ([]byte, error) {
	read := func() ([]byte, error) {
		file, err := a.open(ctx, name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, limit))
	}
	if _, bucket, _ := a.locate(); bucket == nil {
		return inFolder(ctx, read)
	}
	content, err := read()
	if refusal, _ := errors.AsType[minio.ErrorResponse](err); refusal.Code == minio.NoSuchKey {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return content, err
}

// file is one that list found. Its name is relative to the directory that was listed.
type file struct {
	name string
	size int64
	dir  bool
}

// list returns the files that lie directly in a directory, in the order of their names. A missing directory has none.
func (a Archive) list(ctx context.Context, dir string) (files []file, _ error) {
	for found, err := range a.entries(ctx, dir) {
		if err != nil {
			return nil, err
		}
		if !found.dir {
			files = append(files, found)
		}
	}
	return files, ctx.Err()
}

// entries is list with the directories too, for a caller that may stop early.
func (a Archive) entries(ctx context.Context, dir string) iter.Seq2[file, error] {
	return func(yield func(file, error) bool) {
		root, bucket, err := a.locate()
		switch {
		case err != nil:
			yield(file{}, err)
			return
		case bucket == nil:
			files, err := inFolder(ctx, func() ([]file, error) { return listFolder(root.Path, dir) })
			if err != nil {
				yield(file{}, err)
				return
			}
			slices.Values(files)(func(found file) bool { return yield(found, nil) })
			return
		}
		prefix := strings.TrimPrefix(path.Join(root.Path, dir), "/") + "/"
		for object := range bucket.ListObjectsIter(ctx, root.Host, minio.ListObjectsOptions{Prefix: prefix}) {
			name, isDir := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), "/")
			if object.Key != prefix && !yield(file{name: name, size: object.Size, dir: isDir}, object.Err) {
				return
			}
		}
	}
}

// remove deletes a file, and then its directory if that is empty. The file may be missing.
func (a Archive) remove(ctx context.Context, name string) error {
	root, bucket, err := a.locate()
	switch {
	case err != nil:
		return err
	case bucket == nil:
		return changeFolder(ctx, func() error { return removeFile(root.Path, name) })
	}
	return bucket.RemoveObject(ctx, root.Host, path.Join(root.Path, name), minio.RemoveObjectOptions{})
}

// removeDir deletes a directory of files, which may be missing.
func (a Archive) removeDir(ctx context.Context, dir string) error {
	root, bucket, err := a.locate()
	switch {
	case err != nil:
		return err
	case bucket == nil:
		return changeFolder(ctx, func() error { return removeFolder(root.Path, dir) })
	}
	files, err := a.list(ctx, dir)
	for _, found := range files {
		// Whoever writes a task's logs chooses these names, and ".." would lead out of the directory.
		if err == nil && found.name != ".." {
			err = a.remove(ctx, path.Join(dir, found.name))
		}
	}
	return err
}
