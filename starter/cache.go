package starter

import (
	"context"
	"errors"
	"strings"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

// CacheResult is what an operation on the input cache has done.
type CacheResult struct {
	// Task is the one that did it.
	Task    api.TaskID       `json:"task"`
	Entries []api.CacheEntry `json:"entries"`
	// Notes says what was left out.
	Notes []string `json:"notes,omitempty"`
}

// ListCache lists the files that a profile has in its input cache, the most recently used first:
// those at or below some URLs, or all. The empty profile is the storage document's own policy.
//
// Like every operation on the cache, it runs as a task, returns a failure as an
// [api.PermanentError], and is canceled if ctx ends first.
func (c *Client) ListCache(ctx context.Context, profile string, urls ...string) (CacheResult, error) {
	return c.operateOnCache(ctx, profile, api.Operation{Kind: api.ListCache, URLs: urls})
}

// WarmCache fetches the files at or below some URLs into the cache.
func (c *Client) WarmCache(ctx context.Context, profile string, urls ...string) (CacheResult, error) {
	return c.operateOnCache(ctx, profile, api.Operation{Kind: api.WarmCache, URLs: urls})
}

// DropCache removes every version of the files at or below some URLs.
func (c *Client) DropCache(ctx context.Context, profile string, urls ...string) (CacheResult, error) {
	return c.operateOnCache(ctx, profile, api.Operation{Kind: api.DropCache, URLs: urls})
}

func (c *Client) operateOnCache(ctx context.Context, profile string, operation api.Operation) (CacheResult, error) {
	task := tes.Task{Name: "stowage " + strings.ReplaceAll(string(operation.Kind), "-", " ")}
	if profile != "" {
		task.Resources.BackendParameters = map[string]string{string(tes.StorageProfile): profile}
	}
	id, err := c.start(ctx, newID("", ""), api.Submission{Task: task, Operation: &operation})
	if err != nil {
		return CacheResult{}, err
	}
	record, err := c.Wait(ctx, id)
	switch {
	case ctx.Err() != nil:
		return CacheResult{}, errors.Join(ctx.Err(), c.abandon(ctx, string(id), ""))
	case err != nil:
		return CacheResult{}, err
	case record.Status.State != tes.Complete:
		return CacheResult{}, api.Permanentf("task %s ended as %s: %s", id, record.Status.State, record.Status.Reason)
	}
	result := CacheResult{Task: id, Entries: append([]api.CacheEntry{}, record.Status.CacheEntries...)}
	for _, entry := range record.Status.Log {
		if note, ofTheStep := strings.CutPrefix(entry.Message, "staging: "); ofTheStep {
			result.Notes = append(result.Notes, note)
		}
	}
	return result, nil
}
