package archive

// A task's record is three files, which are written in this order and deleted in this order:
// the record, its entry in its run's index, and its entry among the tasks that ended in the same hour.
// So the last says both that the others are stored, and what is left to delete.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api"
)

// ErrUnreachable wraps each failure of the bucket or the folder itself.
var ErrUnreachable = errors.New("the archive cannot be used")

func (a Archive) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s in %s: %w", ErrUnreachable, action, a.URL, err)
}

// Ended is what the archive needs to know of a task in order to index and expire it. It is never encrypted.
type Ended struct {
	Run   string `json:"run,omitempty"`
	Owner string `json:"owner,omitempty"`
	// Logs is the directory of the task's logs.
	Logs string `json:"logs,omitempty"`
}

// PutRecord stores a task's record, which is JSON. It can be repeated. With a nil record, it only sees to it that the logs expire.
func (a Archive) PutRecord(ctx context.Context, key Key, task Ended, record []byte) error {
	type write struct {
		name    string
		content []byte
	}
	var writes []write
	if record != nil {
		content, err := a.encodeRecord(key, record)
		if err != nil {
			return err
		}
		if writes = append(writes, write{key.recordName(), content}); task.Run != "" {
			writes = append(writes, write{name: key.runName(task.Run, task.Owner)})
		}
	}
	entry, _ := json.Marshal(task) // It has only strings.
	for _, w := range append(writes, write{key.endedName(), entry}) {
		if err := a.put(ctx, w.name, w.content); err != nil {
			return a.failed("write "+w.name, err)
		}
	}
	return nil
}

// Record returns what PutRecord stored, or nil if that has expired.
func (a Archive) Record(ctx context.Context, key Key) ([]byte, error) {
	content, err := a.read(ctx, key.recordName())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, a.failed("read "+key.recordName(), err)
	}
	record, err := a.decodeRecord(key, content)
	if err != nil {
		return nil, fmt.Errorf("open %s in the archive %s: %w", key.recordName(), a.URL, err)
	}
	return record, nil
}

// KeysOfTask returns the keys of the records with an ID, oldest first.
func (a Archive) KeysOfTask(ctx context.Context, id api.TaskID) ([]Key, error) {
	return a.keys(ctx, taskDir(id))
}

// KeysOfHour returns the keys of the tasks that ended in the same hour as a time.
func (a Archive) KeysOfHour(ctx context.Context, closed time.Time) ([]Key, error) {
	return a.keys(ctx, hourDir(closed))
}

// KeysOfRun returns the keys of a run's records, oldest first. The owner "" is every owner.
func (a Archive) KeysOfRun(ctx context.Context, run, owner string) (keys []Key, _ error) {
	files, err := a.list(ctx, runDir(run))
	suffix := ownerSuffix(owner)
	if owner == api.NoOwner {
		suffix = ownerSuffix("")
	}
	for _, found := range files {
		name, _, _ := strings.Cut(found.name, "@")
		if key, ok := parseKey(name); ok && (owner == "" || found.name == name+suffix) {
			keys = append(keys, key)
		}
	}
	return keys, a.failed("list "+runDir(run), err)
}
