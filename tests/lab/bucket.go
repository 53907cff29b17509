package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stowage-dev/stowage/tests/lab/internal/layout"
	"github.com/stowage-dev/stowage/tests/lab/internal/process"
)

const mountTimeout = time.Minute

// MountBucket mounts an existing bucket of the lab's S3 server with FUSE, and
// returns a path that a hostPath volume can name. The mount exists only inside
// the lab, so a test reads it through a Pod or Command.
//
// A file reaches the bucket writeBack after it is closed, as with the mounts
// that publish asynchronously; with zero, it is there when the close returns.
// unmount discards what has not been uploaded.
func (e *Env) MountBucket(ctx context.Context, bucket string, writeBack time.Duration) (hostPath string, unmount func() error, err error) {
	scratch, err := os.MkdirTemp(layout.Mounts, "")
	if err != nil {
		return "", nil, err
	}
	mountPoint := filepath.Join(scratch, "bucket")
	if err := os.Mkdir(mountPoint, 0o755); err != nil {
		return "", nil, err
	}

	// The mount outlives ctx: a test's context ends before its cleanups run.
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	logPath := layout.Log("rclone-" + filepath.Base(scratch))
	rclone := e.Command(lifetime, "rclone", "mount", ":s3:"+bucket, mountPoint,
		"--allow-other", "--umask=0",
		"--vfs-cache-mode=writes", "--vfs-write-back="+writeBack.String(),
		// An object put through the S3 API shows in the mount at once.
		"--dir-cache-time=0s", "--attr-timeout=0s",
		"--cache-dir="+filepath.Join(scratch, "cache"), "--log-file="+logPath, "--config=",
	)
	// The user's own AWS and rclone settings must not apply.
	rclone.Env = []string{
		"PATH=" + e.searchPath(),
		"RCLONE_S3_PROVIDER=SeaweedFS",
		"RCLONE_S3_ENDPOINT=" + e.S3URL,
		"RCLONE_S3_ACCESS_KEY_ID=" + e.S3Key,
		"RCLONE_S3_SECRET_ACCESS_KEY=" + e.S3Secret,
	}
	if err := rclone.Start(); err != nil {
		stop()
		return "", nil, err
	}
	running, exited := context.WithCancel(context.Background())
	go func() {
		defer exited()
		_ = rclone.Wait() // It is meant to be killed; any other end is in its log.
	}()
	release := func() error {
		stop()
		<-running.Done()
		// Removing the folder from outside detaches the mount in the lab and in every Pod.
		return os.RemoveAll(scratch)
	}

	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	if err := e.mounted(mountPoint).Wait(ctx); err != nil {
		return "", nil, errors.Join(fmt.Errorf("mount the bucket %s: %w\n%s", bucket, err, process.Tail(logPath)), release())
	}
	return mountPoint, sync.OnceValue(release), nil
}

func (e *Env) mounted(dir string) process.Probe {
	return func(ctx context.Context) error {
		return e.Command(ctx, "mountpoint", "--quiet", dir).Run()
	}
}
