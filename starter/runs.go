package starter

import (
	"context"

	"github.com/stowage-dev/stowage/api/fault"
)

// RunRecords returns the records of a run's tasks, for [NewRunReport]. The owner "" is every owner.
func (c *Client) RunRecords(ctx context.Context, run, owner string) ([]Record, error) {
	if run == "" {
		return nil, fault.List{{Path: "run", Message: "must not be empty"}}
	}
	var tasks []Summary
	for task, err := range c.All(ctx, Filter{Run: run, Owner: owner}) {
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return c.Records(ctx, tasks)
}
