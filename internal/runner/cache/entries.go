package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/stowage-dev/stowage/internal/runner/protocol"
)

// This file serves those who look after the cache. They see only the entries of their own scope.

// Entries lists the files whose names pass a test, the most recently used first.
func (c *Cache) Entries(ctx context.Context, wanted func(name string) bool) ([]protocol.CacheEntry, error) {
	return c.each(ctx, wanted, func(*stored) error { return nil })
}

// Drop removes the files whose names pass a test, and lists them. It waits for a task that is copying one. One that reads it in place keeps it.
func (c *Cache) Drop(ctx context.Context, wanted func(name string) bool) ([]protocol.CacheEntry, error) {
	return c.each(ctx, wanted, func(s *stored) error {
		for {
			if err := c.remove(ctx, s); !errors.Is(err, errLocked) {
				return err
			}
			if err := pause(ctx, time.Second); err != nil {
				return err
			}
		}
	})
}

func (c *Cache) each(ctx context.Context, wanted func(name string) bool, do func(*stored) error) (entries []protocol.CacheEntry, _ error) {
	if _, err := os.Stat(c.settings.Dir); err != nil {
		return nil, errNotMounted
	}
	all, err := c.list(ctx, func() {})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, s := range slices.Backward(all) {
		if r := c.peek(s.key); r.Scope == c.settings.Scope && slices.Contains(s.names, s.key+dataSuffix) && wanted(r.Name) {
			if err := do(s); err != nil {
				return entries, err
			}
			entries = append(entries, protocol.CacheEntry{URL: r.Name, Bytes: r.Size, Used: s.used.UTC()})
		}
	}
	return entries, nil
}
