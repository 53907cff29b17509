package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/stowage-dev/stowage/api/tes"
)

const (
	outputName = "loud"
	olderText  = "yesterday's result\n"
	// paddingMiB makes an output too large for S3 to get it in one request.
	paddingMiB = 16
)

// content is what lies at the URL of a task's output.
type content string

const (
	nothing     content = "nothing"
	olderFile   content = "the older file"
	rightOutput content = "the task's output"
	otherBytes  content = "other bytes"
)

func (k *task) input() string { return strings.Repeat(k.name+"\n", 200) }

// output is what one clean run of the executors writes.
func (k *task) output() []byte {
	output := []byte(strings.ToUpper(k.input() + k.input()))
	if k.large {
		output = append(output, make([]byte, paddingMiB<<20)...)
	}
	return output
}

// key gives each task a folder of its own, so that an unfinished file shows whose it is.
func (k *task) key() string { return k.name + "/" + outputName }

func (w *world) outputPath(k *task) string { return filepath.Join(w.dir, "outputs", k.key()) }

func (w *world) outputURL(k *task) string {
	if k.inBucket {
		return "s3://" + w.bucket + "/" + k.key()
	}
	return "file://" + w.outputPath(k)
}

// put writes at the URL of a task's output.
func (w *world) put(ctx context.Context, k *task, data []byte) error {
	if k.inBucket {
		_, err := w.s3.PutObject(ctx, w.bucket, k.key(), bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(w.outputPath(k)), 0o777), os.WriteFile(w.outputPath(k), data, 0o666))
}

func (w *world) read(ctx context.Context, k *task) ([]byte, error) {
	if !k.inBucket {
		return os.ReadFile(w.outputPath(k))
	}
	object, err := w.s3.GetObject(ctx, w.bucket, k.key(), minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(object)
}

func (w *world) stored(ctx context.Context, k *task) (content, error) {
	switch data, err := w.read(ctx, k); {
	case errors.Is(err, fs.ErrNotExist), minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return nothing, nil
	case err != nil:
		return "", fmt.Errorf("read %s: %w", w.outputURL(k), err)
	case bytes.Equal(data, k.output()):
		return rightOutput, nil
	case k.older && string(data) == olderText:
		return olderFile, nil
	}
	return otherBytes, nil
}

// judgeOutput returns the kind of finding that a task's output calls for, if any.
// The task has ended, and what it kept has been rerun or released.
func (k *task) judgeOutput(stored content) string {
	// A task can be canceled or terminated after its upload, and so fail with its result in place.
	earned := stored == rightOutput && !k.fails && slices.Contains(k.runs, executors-1)
	heldBack := k.fails && k.state == tes.ExecutorError
	switch {
	case k.state == tes.Complete && !earned:
		return "wrong output"
	case k.older && stored != olderFile && !earned:
		return "replaced"
	// An executor that a full pool stops has written only a part.
	case stored == otherBytes && (k.fails || k.state != tes.ExecutorError):
		return "wrong output"
	case stored == rightOutput, k.endedByCancel(), k.jobDeleted, k.claimDeleted, k.hasOwnPolicy():
		return ""
	case k.succeeded, heldBack && !k.kept && !k.swept:
		return "lost work"
	}
	return ""
}

// unfinishedFiles lists what lies beside a task's output, such as a .part file.
func (w *world) unfinishedFiles(k *task) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Dir(w.outputPath(k)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Name() != outputName {
			names = append(names, "File/"+k.name+"/"+entry.Name())
		}
	}
	return names, err
}
