package chaos

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api/tes"
)

// This file gives the storm a reference that many tasks read through the cache, and the faults of that cache. None may fail a task.

var reference = func() []byte {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

// mountCache gives the cache a small filesystem of its own, which only the lab's node sees.
func (w *world) mountCache(t *testing.T) {
	t.Helper()
	require.NoError(t, w.inCache(t.Context(), `mount -t tmpfs -o size=64m tmpfs "$0"`))
	t.Cleanup(func() { assert.NoError(t, w.inCache(context.WithoutCancel(t.Context()), `umount --lazy "$0"`)) })
	_, err := w.s3.PutObject(t.Context(), w.bucket, "reference", bytes.NewReader(reference), int64(len(reference)), minio.PutObjectOptions{})
	require.NoError(t, err)
}

// inCache runs a script on the node, with the cache's folder in $0.
func (w *world) inCache(ctx context.Context, script string) error {
	if output, err := w.Lab.Command(ctx, "sh", "-c", script, filepath.Join(w.dir, "cache")).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return nil
}

// shareReference makes a task's first executor fail unless it has the reference. The last then writes to its copy.
func (w *world) shareReference(spec *tes.Task) {
	spec.Inputs = append(spec.Inputs, tes.Input{Path: "/ref/genome", URL: "s3://" + w.bucket + "/reference"})
	first, last := &spec.Executors[0].Command[2], &spec.Executors[executors-1].Command[2]
	*first = fmt.Sprintf("sha256sum </ref/genome | grep -q %x; %s", sha256.Sum256(reference), *first)
	*last = "echo changed | dd of=/ref/genome conv=notrunc 2>/dev/null; " + *last
}

func (s *storm) cacheOutages() []outage {
	// A worker may remove any file meanwhile, so the scripts go on after errors.
	during := func(begin, end string) func(context.Context) {
		return func(ctx context.Context) {
			require.NoError(s.t, s.inCache(ctx, `cd "$0" && { `+begin+"; true; }"))
			time.Sleep(spell)
			require.NoError(s.t, s.inCache(ctx, `cd "$0" && { `+end+"; true; }"))
		}
	}
	return []outage{
		{"fill the cache's filesystem", during("rm -f entries/*.data; cat /dev/zero >filler", "rm filler"), nil},
		// The data keeps its size and its time, as after a fault of the disk.
		{"damage the cache", during(`for f in entries/*.data; do touch -r $f time; printf rot | dd of=$f conv=notrunc; touch -r time $f; done`, `for f in entries/*.json; do echo '{"size' >$f; done`), nil},
		// To open a FIFO hangs, as any call to a dead server does.
		{"make the cache hang", during(`for f in entries/*.data; do rm $f && mkfifo $f; done`, "rm -rf entries"), nil},
	}
}
