// Package tree reads and writes a part of a filesystem that no path or link
// can lead out of. It resolves links itself, because os.Root refuses absolute
// ones, and then acts through os.Root, so that a link which is swapped in
// after the check still cannot escape.
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stowage-dev/stowage/internal/runner/paths"
)

// maxLinks is the number of links that Linux follows in one path.
const maxLinks = 40

// ErrOutside says that a path, or a link in it, leaves the tree.
var ErrOutside = errors.New("leads outside the allowed directories")

// Tree is a set of directories, each seen at an absolute path.
type Tree struct {
	// KeepModes turns off every chmod, for a filesystem that has none.
	KeepModes bool
	// HideTemporaries makes Leaves pass over the temporary files of Publish.
	HideTemporaries bool

	roots   []root
	aliases map[string]string
}

type root struct {
	at  string
	dir *os.Root
	// err is why dir could not be opened. It matters only to a path below at.
	err error
}

// Chroot returns the tree whose "/" is dir.
func Chroot(dir string) (*Tree, error) {
	opened, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Tree{roots: []root{{at: "/", dir: opened}}, aliases: map[string]string{}}, nil
}

// Confine returns the tree that holds each of dirs at its own path.
func Confine(dirs ...string) *Tree {
	t := &Tree{aliases: map[string]string{}}
	for _, dir := range dirs {
		dir = path.Clean(dir)
		if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir {
			t.Alias(dir, target)
			dir = target
		}
		opened, err := os.OpenRoot(dir)
		if err != nil {
			// Not wrapped: a missing root must not pass for a missing file.
			err = fmt.Errorf("the allowed directory %s cannot be opened: %s", dir, cause(err).Error())
		}
		t.roots = append(t.roots, root{at: dir, dir: opened, err: err})
	}
	return t
}

// Alias makes name behave as a link to target.
func (t *Tree) Alias(name, target string) { t.aliases[name] = target }

// Close releases the tree's directories.
func (t *Tree) Close() {
	for _, r := range t.roots {
		if r.dir != nil {
			_ = r.dir.Close() // Nothing was written through this descriptor.
		}
	}
}

// Locate follows every link in an absolute path. The place need not exist.
func (t *Tree) Locate(name string) (Place, error) {
	resolved, err := t.resolve(name)
	if err != nil {
		return Place{}, fmt.Errorf("%s: %w", name, cause(err))
	}
	place, err := t.place(resolved)
	if err != nil {
		return Place{}, fmt.Errorf("%s: %w", name, err)
	}
	return place, nil
}

// LocateLink is like Locate, but does not follow a link at the end of name.
func (t *Tree) LocateLink(name string) (Place, error) {
	dir, err := t.Locate(path.Dir(name))
	if err != nil {
		return Place{}, err
	}
	return dir.Child(path.Base(name)), nil
}

// Stat is Locate for a place that must exist, and describes what is there.
func (t *Tree) Stat(name string) (Place, fs.FileInfo, error) { return describe(t.Locate(name)) }

// Lstat is like Stat, but does not follow a link at the end of name.
func (t *Tree) Lstat(name string) (Place, fs.FileInfo, error) { return describe(t.LocateLink(name)) }

func describe(place Place, err error) (Place, fs.FileInfo, error) {
	if err != nil {
		return place, nil, err
	}
	info, err := place.Lstat()
	return place, info, err
}

func (t *Tree) resolve(name string) (string, error) {
	at, rest, links := "/", strings.Split(name, "/"), 0
	for len(rest) > 0 {
		// at holds no link, so joining ".." to it is exact.
		next := path.Join(at, rest[0])
		rest = rest[1:]
		target, err := t.link(next)
		switch {
		case err != nil:
			return "", err
		case target == "":
			at = next
			continue
		case links == maxLinks:
			return "", syscall.ELOOP
		case path.IsAbs(target):
			at = "/"
		}
		links++
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, nil
}

// link returns the target of name, or "" if it is anything but a link.
func (t *Tree) link(name string) (string, error) {
	if target, ok := t.aliases[name]; ok {
		return target, nil
	}
	place, err := t.place(name)
	if err != nil {
		if t.leadsIn(name) {
			return "", nil
		}
		return "", err
	}
	info, err := place.root.Lstat(place.rel)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil || info.Mode().Type() != fs.ModeSymlink:
		return "", err
	}
	return place.root.Readlink(place.rel)
}

// leadsIn reports whether name lies on the way to a root or an alias.
func (t *Tree) leadsIn(name string) bool {
	for _, r := range t.roots {
		if paths.Within(name, r.at) {
			return true
		}
	}
	for alias := range t.aliases {
		if paths.Within(name, alias) {
			return true
		}
	}
	return false
}

func (t *Tree) place(name string) (Place, error) {
	for _, r := range t.roots {
		if rel, ok := paths.Rel(r.at, name); ok {
			return Place{Path: name, root: r.dir, rel: rel, keepModes: t.KeepModes}, r.err
		}
	}
	return Place{}, ErrOutside
}

// Absent reports whether an error says that nothing is at a path.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// cause drops the system call and the root-relative path from an error, since
// neither means anything to the author of a task.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}
