package runner

import (
	"context"
	"io/fs"
	"os"
	"path"

	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// mirror copies paths from one tree to the same paths in another. Links stay
// links, and special files stay behind.
type mirror struct {
	from, to *tree.Tree
	// exact removes what the source does not have. Otherwise directories merge.
	exact bool
	skip  func(name string) bool
	// failed decides whether the failure of one path ends the copy.
	failed func(name string, err error) error
}

func (m mirror) copyMatches(ctx context.Context, use unmountedPath) error {
	if !use.wildcard {
		return m.copy(ctx, use.Path)
	}
	if m.exact {
		if err := m.eachMatch(m.to, use.Path, m.prune); err != nil {
			return err
		}
	}
	return m.eachMatch(m.from, use.Path, func(name string) error { return m.copy(ctx, name) })
}

func (mirror) eachMatch(in *tree.Tree, pattern string, do func(name string) error) error {
	for name, err := range in.Glob(pattern) {
		if forbidden(err) {
			continue // A shell's wildcard passes over such a directory too.
		}
		if err == nil {
			err = do(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m mirror) copy(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil || m.skip(name) {
		return err
	}
	src, info, err := m.from.Lstat(name)
	switch {
	case tree.Absent(err):
		err = m.prune(name)
	case err != nil:
	case info.IsDir():
		err = m.copyDir(ctx, name, src, info)
	default:
		err = m.copyEntry(ctx, name, src, info)
	}
	if err != nil {
		return m.failed(name, err)
	}
	return nil
}

func (m mirror) copyEntry(ctx context.Context, name string, src tree.Place, info fs.FileInfo) error {
	dst, err := m.to.LocateLink(name)
	if err != nil {
		return err
	}
	if old, err := dst.Lstat(); err == nil && old.IsDir() {
		remove := dst.Remove
		if m.exact {
			remove = dst.RemoveAll
		}
		if err := remove(); err != nil {
			return err
		}
	}
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		return dst.CopyLink(src)
	case !info.Mode().IsRegular():
		return nil
	}
	return copyFile(ctx, dst, src, info)
}

func copyFile(ctx context.Context, dst, src tree.Place, info fs.FileInfo) error {
	// Opened first, so that a file which cannot be read leaves no empty copy.
	file, err := src.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := dst.Write(info.Mode().Perm(), func(out *os.File) error { return tree.Copy(ctx, out, file) }); err != nil {
		return err
	}
	return dst.SetModTime(info.ModTime())
}

func (m mirror) copyDir(ctx context.Context, name string, src tree.Place, info fs.FileInfo) error {
	if old, info, err := m.to.Lstat(name); m.exact && err == nil && !info.IsDir() {
		if err := old.Remove(); err != nil {
			return err
		}
	}
	// Links are followed here, so that /bin merges with the image's /usr/bin.
	dst, err := m.to.Locate(name)
	if err != nil {
		return err
	}
	if err := dst.MakeDir(); err != nil {
		return err
	}
	if m.exact {
		if err := eachChild(name, dst, m.prune); err != nil {
			return err
		}
	}
	err = eachChild(name, src, func(child string) error { return m.copy(ctx, child) })
	if dst.EmptyDir() {
		_ = dst.SetModTime(info.ModTime()) // Its time tells whether it was written. A read-only image refuses this.
	}
	return err
}

// prune removes a path that the source does not have.
func (m mirror) prune(name string) error {
	if !m.exact || m.skip(name) {
		return nil
	}
	if _, _, err := m.from.Lstat(name); !tree.Absent(err) {
		return nil
	}
	dst, _, err := m.to.Lstat(name)
	switch {
	case tree.Absent(err):
		return nil
	case err != nil:
		return err
	}
	return dst.RemoveAll()
}

func eachChild(name string, dir tree.Place, do func(child string) error) error {
	for child, err := range dir.Names() {
		if err == nil {
			err = do(path.Join(name, child))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
