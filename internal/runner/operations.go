package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/internal/runner/cache"
	"github.com/stowage-dev/stowage/internal/runner/protocol"
	"github.com/stowage-dev/stowage/internal/runner/transfer"
	"github.com/stowage-dev/stowage/internal/runner/tree"
)

// This file holds the verbs of the tasks that are Stowage's own operations.

// ListCache lists the files at or below the manifest's URLs, or all.
func (Worker) ListCache(ctx context.Context, manifest protocol.Manifest) protocol.Report {
	entries, err := cache.New(*manifest.Transfers.Cache).Entries(ctx, namedBy(manifest))
	return conclude(ctx, protocol.Report{Entries: entries}, inCache(err))
}

// DropCache removes the files at or below the manifest's URLs.
func (Worker) DropCache(ctx context.Context, manifest protocol.Manifest) protocol.Report {
	entries, err := cache.New(*manifest.Transfers.Cache).Drop(ctx, namedBy(manifest))
	return conclude(ctx, protocol.Report{Entries: entries}, inCache(err))
}

func inCache(err error) error {
	if err != nil {
		return fmt.Errorf("the cache: %w", err)
	}
	return nil
}

func namedBy(manifest protocol.Manifest) func(name string) bool {
	var folders []string
	for _, url := range manifest.URLs {
		folders = append(folders, strings.TrimSuffix(transfer.CacheName(manifest.Transfers, url), "/")+"/")
	}
	return func(name string) bool {
		return len(folders) == 0 || slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name+"/", folder) })
	}
}

// WarmCache fetches the files at or below the manifest's URLs into the cache. It tries them all, and fails if a URL gives it none.
func (w Worker) WarmCache(ctx context.Context, manifest protocol.Manifest) protocol.Report {
	client := w.client(manifest)
	defer client.Close()
	warming := warmer{client: client, parallel: max(1, manifest.Transfers.Parallel)}
	for _, url := range manifest.URLs {
		warming.warm(ctx, url)
	}
	slices.SortFunc(warming.entries, func(a, b protocol.CacheEntry) int { return strings.Compare(a.URL, b.URL) })
	report := protocol.Report{Entries: warming.entries, Notes: warming.notes.list(), Cache: client.CacheUsage()}
	return conclude(ctx, report, cmp.Or(ctx.Err(), warming.failures.err()))
}

type warmer struct {
	client          *transfer.Client
	parallel        int
	notes, failures messages

	mu      sync.Mutex
	entries []protocol.CacheEntry
}

func (w *warmer) warm(ctx context.Context, url string) {
	var fetches errgroup.Group
	fetches.SetLimit(w.parallel)
	before := len(w.entries)
	for item, err := range w.client.List(ctx, url, tes.File) {
		if err != nil {
			w.failures.add("%s: %v", transfer.Redact(url), err)
			break
		}
		if !item.Dir {
			fetches.Go(func() error { return w.add(ctx, below(transfer.Redact(url), item.Rel), item) })
		}
	}
	switch leftOut := fetches.Wait(); {
	case leftOut == nil:
	case len(w.entries) == before:
		w.failures.add("%s: %v", transfer.Redact(url), leftOut)
	default:
		w.notes.add("some files of %s are left out: %v", transfer.Redact(url), leftOut)
	}
}

// add returns only transfer.ErrNotCached.
func (w *warmer) add(ctx context.Context, name string, item transfer.Item) error {
	switch file, err := w.client.Warm(ctx, item); {
	case errors.Is(err, transfer.ErrNotCached):
		return err
	case err != nil:
		w.failures.add("%s: %v", name, err)
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.entries = append(w.entries, protocol.CacheEntry{URL: file.Name, Bytes: file.Size, Used: time.Now().UTC()})
	}
	return nil
}

// Fill fetches the manifest's one URL into the worker's directory: what a directory holds, or a file under its own name.
func (w Worker) Fill(ctx context.Context, manifest protocol.Manifest) protocol.Report {
	client := w.client(manifest)
	defer client.Close()
	files, err := tree.Chroot(string(w.Root))
	if err != nil {
		return failed(err)
	}
	defer files.Close()
	inputs := []tes.Input{{URL: manifest.URLs[0], Path: "/"}}
	for item, err := range client.List(ctx, inputs[0].URL, tes.File) {
		if err == nil && item.Rel == "." && !item.Dir {
			location, _ := tes.ParseLocation(manifest.Transfers.AsObject(inputs[0].URL, protocol.Read)) // List has checked it.
			inputs[0].Path = "/" + path.Base(cmp.Or(strings.Trim(path.Clean("/"+location.Path), "/"), location.Host))
		}
		break
	}
	var notes messages
	s := stager{files: files, client: client, notes: &notes, layout: layOut(inputs)}
	err = s.fetchAll(ctx, inputs, max(1, manifest.Transfers.Parallel))
	if err == nil {
		err = inDir(string(w.Root), tree.Place.SyncAll)
	}
	notes.addAll(client.Notes())
	return conclude(ctx, protocol.Report{Notes: notes.list()}, err)
}
