package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"syscall"

	"github.com/stowage-dev/stowage/internal/runner/paths"
)

// ErrDangling says that a link's target is not in the tree.
var ErrDangling = errors.New("is a link to nothing that can be read")

// Leaf is a regular file, or a directory with nothing in it to read.
type Leaf struct {
	// Rel is the path from where the walk began, and "." for that path itself.
	Rel string
	// Place is where Rel leads once links are followed.
	Place Place
	Info  fs.FileInfo
}

// Unreadable reports whether an error from Leaves is about what a path is (a
// dangling link, a loop, a special file) rather than a failure to read it.
func Unreadable(err error) bool {
	return errors.Is(err, ErrDangling) || errors.Is(err, ErrSpecial) || errors.Is(err, syscall.ELOOP)
}

// Leaves yields all that is at name, following links. It yields an error for
// each path that it cannot take, and goes on. Its memory grows with the depth
// of the tree, not with the number of files.
func (t *Tree) Leaves(name string) iter.Seq2[Leaf, error] {
	return func(yield func(Leaf, error) bool) {
		w := walk{tree: t, start: name, yield: yield}
		place, err := t.Locate(name)
		if err != nil {
			yield(Leaf{}, err)
			return
		}
		if link, err := t.LocateLink(name); err == nil {
			place = link // So that a dangling link is told from a missing file.
		}
		w.visit(".", place, nil)
	}
}

type walk struct {
	tree    *Tree
	start   string
	yield   func(Leaf, error) bool
	stopped bool
	leaves  int
}

func (w *walk) emit(leaf Leaf, err error) {
	if err == nil {
		w.leaves++
	}
	w.stopped = w.stopped || !w.yield(leaf, err)
}

// visit takes the directories that are open above it, to find loops.
func (w *walk) visit(rel string, place Place, above []string) {
	name := path.Join(w.start, rel)
	place, info, err := w.follow(name, place)
	leaf := Leaf{Rel: rel, Place: place, Info: info}
	switch {
	case err != nil:
		w.emit(Leaf{}, err)
	case info.Mode().IsRegular():
		w.emit(leaf, nil)
	case !info.IsDir():
		w.emit(Leaf{}, fmt.Errorf("%s %w", name, ErrSpecial))
	case slices.ContainsFunc(above, func(dir string) bool { return paths.Within(place.Path, dir) }):
		w.emit(Leaf{}, fmt.Errorf("%s: %w", name, syscall.ELOOP))
	default:
		w.descend(leaf, append(above, place.Path))
	}
}

func (w *walk) descend(dir Leaf, above []string) {
	before := w.leaves
	for name, err := range dir.Place.Names() {
		if err != nil {
			w.emit(Leaf{}, err)
			return
		}
		if w.tree.HideTemporaries && temporaryName.MatchString(name) {
			continue
		}
		if w.visit(path.Join(dir.Rel, name), dir.Place.Child(name), above); w.stopped {
			return
		}
	}
	if w.leaves == before {
		w.emit(dir, nil)
	}
}

func (w *walk) follow(name string, link Place) (Place, fs.FileInfo, error) {
	info, err := link.Lstat()
	if err != nil || info.Mode().Type() != fs.ModeSymlink {
		return link, info, err
	}
	place, info, err := w.tree.Stat(link.Path)
	switch {
	case Absent(err):
		err = fmt.Errorf("%s %w", name, ErrDangling)
	case err == nil && info.IsDir() && paths.Within(place.Path, link.Path):
		err = fmt.Errorf("%s: %w", name, syscall.ELOOP)
	}
	return place, info, err
}
