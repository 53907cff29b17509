package starter

import (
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

// ErrPartialRun comes with the records that Temporal still has, when the archive cannot be read.
var ErrPartialRun = errors.New("the archive cannot be read, so tasks whose history Temporal has dropped are left out")

// recordsAtOnce bounds the whole records in memory, each of which can take megabytes.
const recordsAtOnce = 256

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
// without their lists of files and their executors' output. The owner "" is every owner.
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
	if err := group.Wait(); err != nil {
		return nil, err
	}

	// An archived record takes one read, and a history takes two.
	var records []Record
	for _, record := range archived {
		if task, found := live[record.ID]; !found || task.Created.UnixMicro() == record.Created.UnixMicro() {
			records = append(records, withoutBulk(record))
			delete(live, record.ID)
		}
	}
	for tasks := range slices.Chunk(slices.Collect(maps.Values(live)), recordsAtOnce) {
		whole, err := c.Records(ctx, tasks)
		if err != nil {
			return nil, err
		}
		for _, record := range whole {
			records = append(records, withoutBulk(record))
		}
	}
	slices.SortFunc(records, oldestFirst)
	if archiveErr != nil {
		return records, fmt.Errorf("%w: %w", ErrPartialRun, archiveErr)
	}
	return records, nil
}

func withoutBulk(record Record) Record {
	record.Task.Inputs, record.Task.Outputs, record.Status.Outputs = nil, nil, nil
	record.Status.Executors = slices.Clone(record.Status.Executors)
	for i := range record.Status.Executors {
		record.Status.Executors[i].Stdout, record.Status.Executors[i].Stderr = tes.Excerpt{}, tes.Excerpt{}
	}
	return record
}
