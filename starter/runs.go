package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
)

// ErrPartialRun comes with the other records, when some or all of the archive's cannot be read.
var ErrPartialRun = errors.New("the archive cannot be read in full, so tasks whose history Temporal has dropped may be left out")

const (
	// recordsAtOnce bounds the whole records in memory, each of which can take megabytes.
	recordsAtOnce = 256
	// maxQueuedReads spares the histories of a long queue, whose tasks have used nothing yet.
	maxQueuedReads = 50
)

// RunReport sums up a run. The owner "" is every owner. The report of a run that does not exist has no tasks.
func (c *Client) RunReport(ctx context.Context, run, owner string) (RunReport, error) {
	records, err := c.RunRecords(ctx, run, owner)
	report := NewRunReport(records)
	if errors.Is(err, ErrPartialRun) {
		report.Warning, err = ErrPartialRun.Error(), nil
	}
	return report, err
}

// RunRecords returns the records of a run's tasks, from Temporal and from the archive,
// without their files, executors, logs and output. Behind the first 50 that
// are QUEUED, a record holds only what a list does. The owner "" is every owner.
func (c *Client) RunRecords(ctx context.Context, run, owner string) ([]Record, error) {
	if run == "" {
		return nil, fault.List{{Path: "run", Message: "must not be empty"}}
	}
	var archived []Record
	var archiveErr error
	group, listing := errgroup.WithContext(ctx)
	group.Go(func() error {
		archived, archiveErr = c.ArchivedRun(listing, run, owner)
		return nil
	})
	live := map[api.TaskID]Summary{}
	group.Go(func() error {
		for task, err := range c.All(listing, Filter{Run: run, Owner: owner}) {
			if err != nil {
				return err
			}
			live[task.ID] = task
		}
		return nil
	})
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return nil, err
	}

	// An archived record takes one read, and a history takes two.
	var records []Record
	for _, record := range archived {
		if task, found := live[record.ID]; !found || task.Created.UnixMicro() == record.Created.UnixMicro() {
			records = append(records, record)
			delete(live, record.ID)
		}
	}
	fromHistory, err := c.skim(ctx, slices.Collect(maps.Values(live)))
	if err != nil {
		return nil, err
	}
	records = append(records, fromHistory...)
	slices.SortFunc(records, oldestFirst)
	if archiveErr != nil {
		return records, fmt.Errorf("%w: %w", ErrPartialRun, archiveErr)
	}
	return records, nil
}

// skim is as [Client.Records], in any order and within the limits of [Client.RunRecords].
func (c *Client) skim(ctx context.Context, tasks []Summary) (records []Record, _ error) {
	slices.SortFunc(tasks, func(a, b Summary) int { return a.Created.Compare(b.Created) })
	var unread []Summary
	var queued int
	for _, task := range tasks {
		if task.State == tes.Queued {
			queued++
		}
		if task.State != tes.Queued || queued <= maxQueuedReads {
			unread = append(unread, task)
			continue
		}
		records = append(records, Record{
			ID: task.ID, Task: tes.Task{Name: task.Name, Tags: task.Tags}, Owner: task.Owner, Created: task.Created,
			Status: api.Status{State: task.State, StartTime: task.Created},
		})
	}
	for some := range slices.Chunk(unread, recordsAtOnce) {
		whole, err := c.Records(ctx, some)
		if err != nil {
			return nil, err
		}
		for _, record := range whole {
			records = append(records, withoutBulk(record))
		}
	}
	return records, nil
}

func withoutBulk(record Record) Record {
	record.Task.Inputs, record.Task.Outputs, record.Task.Executors = nil, nil, nil
	record.Status.Outputs, record.Status.Log, record.Status.Unfinished = nil, nil, nil
	record.Status.Executors = slices.Clone(record.Status.Executors)
	for i := range record.Status.Executors {
		record.Status.Executors[i].Stdout, record.Status.Executors[i].Stderr = tes.Excerpt{}, tes.Excerpt{}
	}
	return record
}
