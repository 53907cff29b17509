package starter

// This file stores the records of closed tasks in the archive, and reads them back.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

const (
	// archiveTimeout is within that of the TES clients.
	archiveTimeout = 7 * time.Second

	recordCacheBytes = 32 << 20
)

func newRecordCache() *otter.Cache[archive.Key, []byte] {
	return otter.Must(&otter.Options[archive.Key, []byte]{
		MaximumWeight: recordCacheBytes,
		Weigher:       func(_ archive.Key, record []byte) uint32 { return uint32(len(record)) },
	})
}

// ArchiveRecord waits for one of a task's workflows to close, and stores its record in the archive. Stowage's
// pools call it for every task. It can be repeated, and does nothing if there is no archive or no such history.
func (c *Client) ArchiveRecord(ctx context.Context, id api.TaskID, runID string) error {
	if c.archive.URL == "" || id.Validate() != nil {
		return nil
	}
	r := run{workflowID: string(id), runID: runID}
	defer c.history.forget(r)
	if err := c.archiveRecord(ctx, r); err != nil && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("archive %w", taskError(id, err))
	}
	return nil
}

func (c *Client) archiveRecord(ctx context.Context, r run) error {
	closed, err := c.history.event(ctx, eventKey{r, closeEvent})
	if err != nil {
		return err
	}
	described, err := c.temporal.DescribeWorkflowExecution(ctx, r.workflowID, r.runID)
	if err != nil {
		return classify(ctx, err)
	}
	task, err := c.summarize(ctx, described.GetWorkflowExecutionInfo())
	if err != nil {
		return err
	}
	submission, err := c.history.submission(ctx, r)
	if err != nil {
		return err
	}
	record, err := c.readWhole(ctx, task)
	if err != nil {
		return err
	}
	ended := archive.Ended{Run: record.Task.Run(), Owner: record.Owner}
	if logs := record.Status.Logs; logs != nil {
		ended.Logs = logs.Dir
	}
	var encoded []byte
	if submission.Operation == nil {
		encoded = encode(record)
	}
	return c.archive.PutRecord(ctx, archive.Key{Closed: closed.GetEventTime().AsTime(), ID: task.ID, RunID: r.runID}, ended, encoded)
}

// ArchivedRun returns the records that the archive has of a run's tasks, in the order in which those closed, and as slim
// as those of [Client.RunRecords]. The owner "" is every owner. Of two tasks that had the same ID, it returns the later.
// With no archive it returns nil. An error comes with the records that could be read.
func (c *Client) ArchivedRun(ctx context.Context, run, owner string) ([]Record, error) {
	if c.archive.URL == "" {
		return nil, nil
	}
	listing, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	keys, err := c.archive.KeysOfRun(listing, run, owner)
	var records []Record
	if err == nil {
		records, err = c.readAllArchived(ctx, keys)
	}
	if err != nil {
		err = fmt.Errorf("run %q: %w", run, classifyArchive(ctx, err))
	}
	return records, err
}

// readAllArchived reads the last of the keys with each ID, and leaves out what has expired since they were listed.
// It goes on past a record that is damaged, and stops when the archive cannot be reached.
func (c *Client) readAllArchived(ctx context.Context, keys []archive.Key) ([]Record, error) {
	latest := map[api.TaskID]archive.Key{}
	for _, key := range keys {
		latest[key.ID] = key
	}
	records, failures := make([]Record, len(keys)), make([]error, len(keys))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(archive.Parallelism)
	for i, key := range keys {
		if key != latest[key.ID] {
			continue
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
			defer cancel()
			switch record, err := c.readArchived(ctx, key); {
			case err == nil:
				records[i] = withoutBulk(record)
			case errors.Is(err, archive.ErrUnreachable):
				return err
			case !errors.Is(err, ErrNotFound):
				failures[i] = err
			}
			return nil
		})
	}
	err := cmp.Or(group.Wait(), cmp.Or(failures...))
	return slices.DeleteFunc(records, func(r Record) bool { return r.ID == "" }), err
}

// findArchived returns the record of one workflow, or with no run ID that of the last to have the task's ID.
func (c *Client) findArchived(ctx context.Context, r run) (record Record, runID string, _ error) {
	id := api.TaskID(r.workflowID)
	if c.archive.URL == "" || id.Validate() != nil {
		return Record{}, "", taskError(id, ErrNotFound)
	}
	bounded, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	keys, err := c.archive.KeysOfTask(bounded, id)
	keys = slices.DeleteFunc(keys, func(key archive.Key) bool { return r.runID != "" && key.RunID != r.runID })
	if err == nil && len(keys) == 0 {
		err = ErrNotFound
	}
	if err == nil {
		key := keys[len(keys)-1]
		if record, err = c.readArchived(bounded, key); err == nil {
			return record, key.RunID, nil
		}
	}
	return Record{}, "", taskError(id, classifyArchive(ctx, err))
}

func (c *Client) readArchived(ctx context.Context, key archive.Key) (record Record, err error) {
	encoded, cached := c.archived.GetIfPresent(key)
	if !cached {
		if encoded, err = c.archive.Record(ctx, key); err != nil {
			return Record{}, err
		} else if encoded == nil {
			return Record{}, ErrNotFound
		}
		c.archived.Set(key, encoded)
	}
	if err := json.Unmarshal(encoded, &record); err != nil {
		return Record{}, fmt.Errorf("the archived record %s is damaged: %w", key, err)
	}
	return record, nil
}

// classifyArchive is classify for an error of the archive's.
func classifyArchive(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, archive.ErrUnreachable):
		// The cause is only quoted: the archive's own timeout is not the caller's.
		return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	default:
		return err
	}
}
