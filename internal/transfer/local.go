package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"

	"github.com/stowage-dev/stowage/internal/tree"
)

// local serves file URLs.
type local struct {
	taskID  string
	allowed []string
	tree    *tree.Tree
	flusher flusher
}

func newLocal(taskID string, allowed []string) *local {
	return &local{taskID: taskID, allowed: allowed, tree: tree.Confine(allowed...), flusher: flusher{owed: map[uint64]*os.File{}}}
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

func (l *local) put(ctx context.Context, name string, src *os.File) error {
	info, err := src.Stat()
	if err != nil {
		return err
	}
	place, err := l.tree.Locate(name)
	if err != nil {
		return l.explain(err)
	}
	return place.Replace(l.taskID, tree.ModeFor(info.Mode()), func(dst *os.File) error {
		if err := tree.Copy(ctx, dst, src); err != nil {
			return err
		}
		return l.flusher.add(dst, path.Dir(place.Path))
	})
}

func (l *local) putDir(name string) error { return l.explain(makeDir(l.tree, name)) }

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
				item.Mode = fs.ModeDir
			default:
				item.Mode, item.Fetch = tree.ModeFor(leaf.Info.Mode()), leaf.Place.CopyTo
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func makeDir(files *tree.Tree, name string) error {
	place, err := files.Locate(name)
	if err != nil {
		return err
	}
	return place.MakeDir()
}
