package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/paths"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// This file fetches a list of inputs into a tree.

// layout decides which input fills a path, from the task alone, so that the
// order in which transfers finish cannot matter.
type layout struct {
	// owners holds the first input at each path.
	owners map[string]int
	// parents holds each directory that has an input below it, and one such input.
	parents map[string]int
}

func layOut(inputs []tes.Input) layout {
	l := layout{owners: map[string]int{}, parents: map[string]int{}}
	for i, in := range slices.Backward(inputs) {
		l.owners[path.Clean(in.Path)] = i
		for _, dir := range paths.Descent(path.Dir(path.Clean(in.Path))) {
			l.parents[dir] = i
		}
	}
	return l
}

// owner returns the innermost input that holds name, which some input must.
func (l layout) owner(name string) int {
	for ; name != "/"; name = path.Dir(name) {
		if i, found := l.owners[name]; found {
			return i
		}
	}
	return l.owners["/"]
}

type stager struct {
	files  *tree.Tree
	client *transfer.Client
	notes  *messages
	layout layout
	// mayLink is that of the Worker, and linked is set once a link has been made.
	mayLink func(name string) bool
	linked  atomic.Bool
	// links is where the cache has the linked files, and bytes adds up the sizes of all.
	links string
	bytes atomic.Int64
}

// fetchAll stops at the first failure. Listing and fetching have a limit each,
// because a listing waits for room among the fetches.
func (s *stager) fetchAll(parent context.Context, inputs []tes.Input, parallel int) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	var listings, fetches errgroup.Group
	listings.SetLimit(parallel)
	fetches.SetLimit(parallel)
	for i, in := range inputs {
		if in.Snapshot() != "" || s.layout.owners[path.Clean(in.Path)] != i {
			continue
		}
		start := func(group *errgroup.Group, work func() error) {
			group.Go(func() error {
				if ctx.Err() == nil {
					if err := work(); err != nil {
						fail(fmt.Errorf("inputs[%d]: fetch %s to %s: %w", i, source(in), in.Path, err))
					}
				}
				return context.Cause(ctx)
			})
		}
		start(&listings, func() error {
			return s.list(ctx, i, in, func(fetch func() error) { start(&fetches, fetch) })
		})
	}
	return cmp.Or(listings.Wait(), fetches.Wait(), context.Cause(ctx))
}

func source(in tes.Input) string {
	if in.Inline() {
		return "its content"
	}
	return transfer.Redact(in.URL)
}

// list hands each file of an input to start.
func (s *stager) list(ctx context.Context, i int, in tes.Input, start func(fetch func() error)) error {
	var skipped error
	found := false
	for item, err := range s.items(ctx, in) {
		// A FIFO or a socket holds no data, but a link that leads nowhere stands for some.
		if errors.Is(err, tree.ErrSpecial) {
			skipped = err
			s.notes.add("inputs[%d]: left out: %v", i, err)
			continue
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if !found {
			s.removePlaceholder(in.Path, item.Dir || item.Rel != ".")
		}
		found = true
		name := path.Join(in.Path, item.Rel)
		inner, isParent := s.layout.parents[name]
		switch {
		case s.layout.owner(name) != i:
		case !isParent || item.Dir:
			start(func() error { return s.fetch(ctx, name, item, in.Streamable) })
		case item.Rel == ".":
			return fmt.Errorf("it is a file, but inputs[%d] lies inside it", inner)
		}
	}
	if !found {
		return cmp.Or(skipped, errors.New("nothing is there"))
	}
	return nil
}

// removePlaceholder removes the source that was made for an input's mount, if it is of the wrong type.
func (s *stager) removePlaceholder(name string, wantDir bool) {
	if place, info, err := s.files.Lstat(name); err == nil && info.IsDir() != wantDir {
		_ = place.Remove() // If it stays, the fetch says what is in its way.
	}
}

func (s *stager) items(ctx context.Context, in tes.Input) iter.Seq2[transfer.Item, error] {
	if !in.Inline() {
		return s.client.List(ctx, in.URL, in.Type)
	}
	return func(yield func(transfer.Item, error) bool) {
		yield(transfer.Item{Rel: ".", Fetch: func(_ context.Context, dst *os.File) (transfer.Attributes, error) {
			_, err := dst.WriteString(*in.Content)
			return transfer.Attributes{}, err
		}}, nil)
	}
}

func (s *stager) fetch(ctx context.Context, name string, item transfer.Item, streamable bool) error {
	place, err := s.files.LocateLink(name)
	switch {
	case err != nil:
		return err
	case item.Dir:
		return place.MakeDir()
	}
	var link string
	if streamable && s.mayLink != nil && s.mayLink(name) {
		link = name
	}
	if info, err := place.Lstat(); err == nil && info.Mode().Type() == fs.ModeSymlink {
		_ = place.Remove() // An earlier Pod made it. If it stays, the write fails.
	}
	var source transfer.Attributes
	var linked bool
	// A container may have the file mounted already.
	err = place.Rewrite(func(dst *os.File) (err error) {
		source, linked, err = s.client.FetchOrLink(ctx, item, dst, link)
		return err
	})
	if err == nil && linked {
		s.linked.Store(true)
		s.count(os.Stat(s.links + name))
		return place.MakeLink(protocol.LinkedInputs + name)
	}
	if err == nil && source.Executable {
		err = place.Chmod(tree.ModeFor(fs.ModePerm))
	}
	if err == nil {
		s.count(place.Lstat())
		err = place.SetModTime(source.ModTime)
	}
	if err != nil && item.Rel != "." {
		return fmt.Errorf("%s: %w", item.Rel, err)
	}
	return err
}

func (s *stager) count(file fs.FileInfo, err error) {
	if err == nil {
		s.bytes.Add(file.Size())
	}
}
