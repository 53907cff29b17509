package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stowage-dev/stowage/api"
)

// EndedBefore yields the keys of the tasks that ended before a time, oldest first. It lists no later hour.
func (a Archive) EndedBefore(ctx context.Context, limit time.Time) iter.Seq2[Key, error] {
	return func(yield func(Key, error) bool) {
		for found, err := range a.entries(ctx, endedDir) {
			if err != nil {
				yield(Key{}, a.failed("list "+endedDir, err))
				return
			}
			hour, err := time.Parse(hourLayout, found.name)
			if err != nil {
				continue
			} else if hour.After(limit) {
				return
			}
			keys, err := a.KeysOfHour(ctx, hour)
			if err != nil {
				yield(Key{}, err)
				return
			}
			for _, key := range keys {
				if !key.Closed.Before(limit) || !yield(key, nil) {
					return
				}
			}
		}
	}
}

// Delete removes a task's record, its index entries and its logs. It can be repeated.
// Tasks with the same ID share a directory of logs, so keepLogs leaves that to a later one.
func (a Archive) Delete(ctx context.Context, key Key, keepLogs bool) error {
	content, err := a.read(ctx, key.endedName())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return a.failed("read "+key.endedName(), err)
	}
	var task Ended
	if err := json.Unmarshal(content, &task); err != nil {
		return fmt.Errorf("%s in the archive %s is damaged, and must be deleted by hand: %w", key.endedName(), a.URL, err)
	}
	err = a.remove(ctx, key.recordName())
	if err == nil && task.Run != "" {
		err = a.remove(ctx, key.runName(task.Run, task.Owner))
	}
	if err == nil && !keepLogs && holdsLogsOf(task.Logs, key.ID) {
		err = a.removeDir(ctx, task.Logs)
	}
	if err == nil {
		err = a.remove(ctx, key.endedName())
	}
	return a.failed(fmt.Sprintf("delete task %s", key.ID), err)
}

// holdsLogsOf reports whether a directory is logs/NAMESPACE/ID.
func holdsLogsOf(dir string, id api.TaskID) bool {
	parts := strings.Split(dir, "/")
	return len(parts) == 3 && parts[0] == "logs" && len(validation.IsDNS1123Label(parts[1])) == 0 && parts[2] == string(id)
}
