package export

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const (
	exportCache = "/proc/net/rpc/nfsd.export"
	// flushPatience is how long Unpin waits for the cache's clock in place.
	flushPatience = 10 * time.Second
)

// Unpin gets a withdrawn NFS export, whose path has id in it, out of the kernel's
// cache, where it keeps its filesystem busy.
//
// Flushes that come faster than one a second move the cache's clock ahead of
// the real one, and it then drops nothing until time has caught up. ZFS flushes
// at each try to unmount, so trying again would put that moment off for ever.
// Unpin therefore refuses until a flush can work.
func Unpin(ctx context.Context, id string) error {
	// A host that serves no NFS has no cache.
	if content, _ := os.ReadFile(exportCache + "/content"); !bytes.Contains(content, []byte(id)) {
		return nil
	}
	stamp, err := os.ReadFile(exportCache + "/flush")
	if err != nil {
		return err
	}
	flushed, err := strconv.ParseInt(strings.TrimSpace(string(stamp)), 10, 64)
	if err != nil {
		return fmt.Errorf("read %s/flush: %w", exportCache, err)
	}
	ahead := time.Until(time.Unix(flushed+1, 0))
	if ahead > flushPatience {
		return fmt.Errorf("%w: the kernel's export cache holds the filesystem until a burst of export changes has passed", ErrNotReady)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(ahead):
	}
	if output, err := exec.CommandContext(ctx, "exportfs", "-f").CombinedOutput(); err != nil {
		return fmt.Errorf("exportfs -f: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
