package tree

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLeftover says that a temporary file could not be removed.
var ErrLeftover = errors.New("its temporary file is left behind")

// temporaryName also knows the names of earlier releases, which had no random part.
var temporaryName = regexp.MustCompile(`^\.stowage-[0-9a-f]{24}(-[A-Z2-7]+)?\.part$`)

func temporaryPrefix(writer string) string {
	sum := sha256.Sum256([]byte(writer))
	return fmt.Sprintf(".stowage-%x-", sum[:12])
}

// Publication says how Publish writes a file.
type Publication struct {
	// Writer is the name by which RemoveTemporaries finds the temporary file.
	Writer  string
	Mode    fs.FileMode
	ModTime time.Time
	// KeepOld makes Publish fail with fs.ErrExist rather than replace a file.
	KeepOld bool
}

// Publish is like Write, but the file appears whole or not at all. No two calls share a temporary file.
func (p Place) Publish(how Publication, fill func(*os.File) error) error {
	if info, err := p.Lstat(); err == nil && info.IsDir() {
		return p.named(syscall.EISDIR)
	}
	temporary := p.Parent().Child(temporaryPrefix(how.Writer) + rand.Text() + ".part")
	temporary.Path = p.Path // Errors name the file that was asked for.
	made := false
	err := temporary.write(os.O_RDWR, how.Mode, func(file *os.File) error {
		made = true
		return fill(file)
	})
	if err == nil {
		err = temporary.SetModTime(how.ModTime)
	}
	switch {
	case err != nil:
	case how.KeepOld:
		err = p.named(p.takeIfFree(temporary))
	default:
		err = p.named(p.root.Rename(temporary.rel, p.rel))
	}
	if err != nil && made && temporary.Remove() != nil {
		return fmt.Errorf("%w, and %w", err, ErrLeftover)
	}
	return err
}

// takeIfFree renames a file of the same directory to p, unless something is there.
func (p Place) takeIfFree(from Place) error {
	dir, err := p.root.OpenFile(p.Parent().rel, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = unix.Renameat2(int(dir.Fd()), path.Base(from.rel), int(dir.Fd()), path.Base(p.rel), unix.RENAME_NOREPLACE)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// NFS has no such rename, but has links.
	if err = p.root.Link(from.rel, p.rel); err == nil {
		return p.root.Remove(from.rel)
	}
	// Some filesystems have neither, and leave a short race.
	switch _, err := p.root.Lstat(p.rel); {
	case err == nil:
		return syscall.EEXIST
	case !Absent(err):
		return err
	}
	return p.root.Rename(from.rel, p.rel)
}

// RemoveTemporaries removes the temporary files of one writer from a directory
// and, if deep, from those below it. It follows no link.
func (p Place) RemoveTemporaries(ctx context.Context, writer string, deep bool) error {
	if info, err := p.Lstat(); Unreachable(err) || err == nil && !info.IsDir() {
		return nil
	}
	var failures error
	prefix := temporaryPrefix(writer)
	for name, err := range p.Names() {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case Unreachable(err):
		case err != nil:
			failures = errors.Join(failures, err)
		case strings.HasPrefix(name, prefix):
			failures = errors.Join(failures, p.Child(name).Remove())
		case deep:
			failures = errors.Join(failures, p.Child(name).RemoveTemporaries(ctx, writer, deep))
		}
	}
	return failures
}

// Unreachable reports whether an error says that a path leads nowhere that a
// Tree could have written to.
func Unreachable(err error) bool {
	return Absent(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG)
}
