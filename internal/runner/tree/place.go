package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"syscall"
	"time"
)

// Whoever comes next may be any user, so what a Tree makes is open to all. The
// directories above it decide who gets that far.
const (
	// DirMode is the mode of a new directory.
	DirMode fs.FileMode = 0o777
	// FileMode is the mode of a new file that is not a program.
	FileMode fs.FileMode = 0o666
)

// ErrSpecial says that a path is a FIFO, a socket or a device.
var ErrSpecial = errors.New("is neither a regular file nor a directory")

// ModeFor returns the mode for a copy of a file with the given mode.
func ModeFor(source fs.FileMode) fs.FileMode {
	if source&0o111 != 0 {
		return FileMode | 0o111
	}
	return FileMode
}

// Place is a path in a Tree with no link in its directories.
type Place struct {
	// Path is absolute, as the tree sees it.
	Path string

	root      *os.Root
	rel       string
	keepModes bool
}

// Child returns the place of an entry in this directory.
func (p Place) Child(name string) Place {
	p.Path, p.rel = path.Join(p.Path, name), path.Join(p.rel, name)
	return p
}

// Parent returns the directory that holds the place. A root is its own parent.
func (p Place) Parent() Place {
	if p.rel == "." {
		return p
	}
	return p.Child("..")
}

// Lstat describes what is at the place.
func (p Place) Lstat() (fs.FileInfo, error) {
	info, err := p.root.Lstat(p.rel)
	return info, p.named(err)
}

// Open opens a regular file for reading. It never blocks on anything else.
func (p Place) Open() (*os.File, error) {
	file, err := p.root.OpenFile(p.rel, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, p.named(err)
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = ErrSpecial
	}
	if err != nil {
		return nil, errors.Join(p.named(err), file.Close())
	}
	return file, nil
}

// Names yields the entries of a directory, holding only a few at a time. An
// error ends the sequence.
func (p Place) Names() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		dir, err := p.root.OpenFile(p.rel, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil {
			yield("", p.named(err))
			return
		}
		defer dir.Close()
		for err == nil {
			var names []string
			names, err = dir.Readdirnames(512)
			for _, name := range names {
				if !yield(name, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			yield("", p.named(err))
		}
	}
}

// MakeDir makes a directory and its parents, and leaves the mode of those
// that exist alone.
func (p Place) MakeDir() error {
	info, err := p.Lstat()
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		return p.named(syscall.ENOTDIR)
	case !Absent(err) || p.rel == ".":
		return err
	}
	if err := p.Parent().MakeDir(); err != nil {
		return err
	}
	if err := p.root.Mkdir(p.rel, DirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return p.named(err)
	}
	return p.Chmod(DirMode)
}

// Chmod sets a mode exactly, whatever the umask. A filesystem that has no
// modes, or does not let us choose them, keeps its own.
func (p Place) Chmod(mode fs.FileMode) error {
	if p.keepModes {
		return nil
	}
	return p.unlessRefused(p.root.Chmod(p.rel, mode))
}

// SetModTime sets the modification time, unless it is zero. A filesystem that
// does not let us choose it keeps its own.
func (p Place) SetModTime(t time.Time) error {
	if t.IsZero() {
		return nil
	}
	return p.unlessRefused(p.root.Chtimes(p.rel, time.Time{}, t))
}

func (p Place) unlessRefused(err error) error {
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return p.named(err)
}

// EmptyDir reports whether the place is known to be a directory with nothing in it.
func (p Place) EmptyDir() bool {
	for range p.Names() {
		return false
	}
	return true
}

// Write fills a new file at the place, making its directory if need be. An
// old file or link is removed first; one that cannot be, such as a mount
// point, is written over.
func (p Place) Write(mode fs.FileMode, fill func(*os.File) error) error {
	if info, err := p.Lstat(); err == nil && !info.IsDir() {
		_ = p.Remove()
	}
	return p.write(os.O_RDWR, mode, fill)
}

// Overwrite fills the file at the place with no call but open, write and
// close, which is all that a mount of an object store is sure to have.
func (p Place) Overwrite(fill func(*os.File) error) error {
	return p.write(os.O_WRONLY, FileMode, fill)
}

// Rewrite is Overwrite for a fill that also reads.
func (p Place) Rewrite(fill func(*os.File) error) error {
	return p.write(os.O_RDWR, FileMode, fill)
}

func (p Place) write(access int, mode fs.FileMode, fill func(*os.File) error) error {
	if err := p.Parent().MakeDir(); err != nil {
		return err
	}
	file, err := p.root.OpenFile(p.rel, access|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return p.named(err)
	}
	if err := errors.Join(fill(file), p.named(file.Close())); err != nil {
		return err
	}
	return p.Chmod(mode)
}

// CopyLink makes the place a link with the same target as source.
func (p Place) CopyLink(source Place) error {
	target, err := source.root.Readlink(source.rel)
	if err != nil {
		return source.named(err)
	}
	return p.MakeLink(target)
}

// MakeLink makes the place a symbolic link.
func (p Place) MakeLink(target string) error {
	if err := p.Parent().MakeDir(); err != nil {
		return err
	}
	if err := p.Remove(); err != nil {
		return err
	}
	return p.named(p.root.Symlink(target, p.rel))
}

// Remove removes a file, a link or an empty directory. Absence is success.
func (p Place) Remove() error {
	if err := p.root.Remove(p.rel); !Absent(err) {
		return p.named(err)
	}
	return nil
}

// RemoveAll removes all that is at the place, read-only directories too, and
// follows no link. Absence is success.
func (p Place) RemoveAll() error {
	err := p.root.RemoveAll(p.rel)
	if errors.Is(err, fs.ErrPermission) {
		p.Share()
		err = p.root.RemoveAll(p.rel)
	}
	if Absent(err) {
		return nil
	}
	return p.named(err)
}

// Share lets every user read all that is at the place, and do whatever else
// its owner can. It follows no link, and passes over what it may not change:
// that belongs to another user, and is that user's to share.
func (p Place) Share() {
	info, err := p.Lstat()
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return
	}
	shared := info.Mode() | 0o444 | (info.Mode()>>6&0o7)*0o111
	if info.IsDir() {
		shared |= DirMode
	}
	if shared != info.Mode() {
		_ = p.Chmod(shared)
	}
	if !info.IsDir() {
		return
	}
	for name, err := range p.Names() {
		if err == nil {
			p.Child(name).Share()
		}
	}
}

func (p Place) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", p.Path, cause(err))
}

// CopyTo copies the regular file at the place into dst.
func (p Place) CopyTo(ctx context.Context, dst *os.File) error {
	src, err := p.Open()
	if err != nil {
		return err
	}
	defer src.Close()
	return Copy(ctx, dst, src)
}

// Copy copies the whole of a newly opened file, in the kernel where it can,
// and fails if the file's size was not what was copied.
func Copy(ctx context.Context, dst, src *os.File) error {
	const bytesBetweenChecks = 32 << 20
	info, err := src.Stat()
	var copied, n int64
	for err == nil {
		if err = ctx.Err(); err == nil {
			n, err = io.CopyN(dst, src, bytesBetweenChecks)
			copied += n
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return cause(err)
	case copied != info.Size():
		return fmt.Errorf("the file had %d bytes and gave %d; it changed while it was copied", info.Size(), copied)
	}
	return nil
}
