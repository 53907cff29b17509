package transfer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"syscall"

	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// local serves file URLs.
type local struct {
	task    string
	allowed []string
	tree    *tree.Tree
	journal *journal
	flusher flusher
}

func newLocal(task string, allowed []string, journal *journal) *local {
	files := tree.Confine(allowed...)
	files.HideTemporaries = true
	return &local{
		task: task, allowed: allowed, tree: files, journal: journal,
		flusher: flusher{owed: map[uint64]*os.File{}, dirs: map[string]bool{}},
	}
}

func (l *local) close() {
	l.flusher.close()
	l.tree.Close()
}

func (l *local) list(name string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for item, err := range listTree(l.tree, name) {
			if !yield(item, l.explain(err)) {
				return
			}
		}
	}
}

// lacks reports whether it is known that nothing within reach has a name.
func (l *local) lacks(name string) bool {
	_, _, err := l.tree.Stat(name)
	return tree.Absent(err) || errors.Is(err, tree.ErrOutside) || errors.Is(err, syscall.ENAMETOOLONG)
}

func (l *local) put(ctx context.Context, name string, src *os.File, keepOld bool) error {
	info, err := src.Stat()
	if err != nil {
		return err
	}
	place, err := l.tree.Locate(name)
	if err != nil {
		return l.explain(err)
	}
	if err := l.journal.begin(); err != nil {
		return err
	}
	how := tree.Publication{Writer: l.task, Mode: tree.ModeFor(info.Mode()), ModTime: info.ModTime(), KeepOld: keepOld}
	err = place.Publish(how, func(dst *os.File) error {
		if err := tree.Copy(ctx, dst, src); err != nil {
			return err
		}
		return l.flusher.add(dst, place.Parent().Path)
	})
	if err == nil {
		l.flusher.addDir(place.Parent())
	} else if errors.Is(err, tree.ErrLeftover) {
		l.journal.leftFile()
	}
	return err
}

func (l *local) putDir(name string) error {
	place, err := makeDir(l.tree, name)
	if err == nil {
		l.flusher.addDir(place)
	}
	return l.explain(err)
}

func (l *local) explain(err error) error {
	if errors.Is(err, tree.ErrOutside) {
		return fmt.Errorf("%w; LocalStorage.AllowedDirs is %q", err, l.allowed)
	}
	return err
}

func listTree(files *tree.Tree, name string) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for leaf, err := range files.Leaves(name) {
			item := Item{Rel: leaf.Rel}
			switch {
			case err != nil:
			case leaf.Info.IsDir():
				item.Dir = true
			default:
				item.Fetch = func(ctx context.Context, dst *os.File) (Attributes, error) {
					return fileAttributes(leaf.Info), leaf.Place.CopyTo(ctx, dst)
				}
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func makeDir(files *tree.Tree, name string) (tree.Place, error) {
	place, err := files.Locate(name)
	if err != nil {
		return place, err
	}
	return place, place.MakeDir()
}
