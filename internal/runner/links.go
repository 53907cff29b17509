package runner

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stowage-dev/stowage/internal/runner/mounts"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// fileClock reads the clock that stamps files, which lags time.Now.
func fileClock() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // Linux always has it.
	return time.Unix(now.Unix())
}

// linkCopier replaces links with copies of what they lead to in the container.
type linkCopier struct {
	*copier
	// began is when the command did. Whatever has changed since then is its work.
	began    time.Time
	visited  map[string]bool
	failures messages
}

// copyLinked finds the links in the task's outputs that lead to what the command
// made elsewhere in its container, which will be gone by the upload. It puts a
// copy in the place of each. A link to a file of the image is left to dangle.
func (f *copier) copyLinked(ctx context.Context, began time.Time) error {
	c := &linkCopier{copier: f, began: began, visited: map[string]bool{}}
	for _, out := range f.task.Outputs {
		names := []string{path.Clean(out.Path)}
		if out.Wildcard() {
			names = nil
			// Only the container's view leads through the links to a match.
			for name, err := range f.image.Glob(out.Path) {
				if err == nil {
					names = append(names, name)
				}
			}
		}
		for _, name := range names {
			for _, dir := range paths.Descent(path.Dir(name)) {
				c.mend(ctx, dir)
			}
			c.search(ctx, name)
		}
	}
	return c.failures.err()
}

// search mends each link at or below name. What it cannot read, the upload reports.
func (c *linkCopier) search(ctx context.Context, name string) {
	c.mend(ctx, name)
	dir, info, err := c.files.Stat(name)
	if err != nil || !info.IsDir() || c.visited[dir.Path] {
		return
	}
	c.visited[dir.Path] = true
	_ = eachChild(dir.Path, dir, func(child string) error {
		c.search(ctx, child)
		return nil
	})
}

func (c *linkCopier) mend(ctx context.Context, name string) {
	link, info, err := c.files.Lstat(name)
	if err != nil || info.Mode().Type() != fs.ModeSymlink {
		return
	}
	if _, _, err := c.files.Stat(name); !tree.Absent(err) {
		return
	}
	src, info, err := c.image.Stat(link.Path)
	if err != nil || !c.isTheTasks(src, info) {
		return
	}
	if err = link.Remove(); err == nil {
		err = c.copy(ctx, link, src, info, nil)
	}
	if err != nil {
		c.failures.add("copy %s, to which the output %s leads, out of the container: %v", src.Path, name, err)
		_ = link.RemoveAll() // The task fails in any case.
	}
}

// copy takes the directories that are open above it, to find loops.
func (c *linkCopier) copy(ctx context.Context, dst, src tree.Place, info fs.FileInfo, above []string) error {
	if !info.IsDir() {
		return copyFile(ctx, dst, src, info)
	}
	if err := dst.MakeDir(); err != nil {
		return err
	}
	above = append(above, src.Path)
	return eachChild(src.Path, src, func(name string) error {
		child, info, err := c.image.Stat(name)
		if err != nil && !tree.Absent(err) && !tree.Unreadable(err) {
			return fmt.Errorf("read %s: %w", name, err)
		}
		if info == nil || !c.isTheTasks(child, info) || slices.Contains(above, child.Path) || paths.Overlap(child.Path, dst.Path) {
			c.notes.add("%s is left out of %s: only the task's own files can be outputs", name, dst.Path)
			return nil
		}
		return c.copy(ctx, dst.Child(path.Base(name)), child, info, above)
	})
}

// isTheTasks reports whether a file or directory of the container is an input, or the command's work.
func (c *linkCopier) isTheTasks(place tree.Place, info fs.FileInfo) bool {
	switch {
	case !info.IsDir() && !info.Mode().IsRegular():
		return false
	case c.mounted(place.Path), paths.Within(protocol.LinkedInputs, place.Path), mounts.Covers(c.clones(), place.Path):
		return true
	case mounts.Covers(slices.Concat(c.assignment.Reserved, runtimeDirs), place.Path) && !paths.Within("/dev/shm", place.Path):
		return false
	}
	status, ok := info.Sys().(*syscall.Stat_t)
	return ok && !time.Unix(status.Ctim.Unix()).Before(c.began)
}
