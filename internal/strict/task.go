package strict

import (
	"errors"

	"github.com/stowage-dev/stowage/api/fault"
	"github.com/stowage-dev/stowage/api/tes"
)

// Task reads and validates a TES task. Its error is a fault.List. The fields
// that a server sets are dropped, so a task that was fetched can be run again.
func Task(data []byte) (tes.Task, error) {
	var task tes.Task
	faults := Decode(data, &task, AnyCase(), Ignored[tes.Task]("id", "state", "logs", "creation_time"))
	invalid, _ := errors.AsType[fault.List](task.Validate())
	return task, Combine(faults, invalid).Err()
}
