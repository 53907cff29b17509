package starter

import (
	"context"
	"fmt"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
)

// archiveInputs takes the inputs out of the submission of a large task.
func (c *Client) archiveInputs(ctx context.Context, s *api.Submission) (err error) {
	switch {
	case !s.Task.Large():
		return nil
	case c.archive.URL == "":
		return fault.List{{Path: "inputs", Message: fmt.Sprintf(
			"make the task too large as JSON: the limit is %d bytes without an archive; set archive.url, or submit through a TES server that has it", tes.MaxTaskBytes)}}
	}
	if s.Archived, err = c.archive.PutInputs(ctx, s.Task.Inputs); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	s.Task.Inputs = nil
	return nil
}

// WithInputs returns a record with the inputs that a large task's lacks. If the
// archive cannot be read, the record gets a warning instead, so that its results can still be.
func (c *Client) WithInputs(ctx context.Context, record Record) Record {
	if record.Archived == nil {
		return record
	}
	ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	if inputs, err := c.archive.Inputs(ctx, record.Archived.Key); err != nil {
		record.Warnings = append(record.Warnings, fmt.Sprintf("warning: the inputs are left out: %v", err))
	} else {
		record.Task.Inputs, record.Archived = inputs, nil
	}
	return record
}
