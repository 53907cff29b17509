package archive

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/stowage-dev/stowage/api"
)

// The names in this file are stored, and must never change.
const (
	recordsDir = "records"
	runsDir    = "runs"
	endedDir   = "ended"
	sweepsDir  = "sweeps"

	// Both layouts sort as their times do.
	timeLayout = "20060102T150405.000Z"
	hourLayout = "20060102T15"
)

// Key names the record of one workflow. A task's ID alone does not: it can return after Temporal's retention.
type Key struct {
	Closed time.Time
	ID     api.TaskID
	// RunID is Temporal's, and has nothing to do with the run that a task belongs to.
	RunID string
}

func (k Key) String() string {
	return fmt.Sprintf("%s_%s_%s", k.Closed.UTC().Format(timeLayout), k.ID, k.RunID)
}

func parseKey(name string) (Key, bool) {
	parts := strings.Split(name, "_")
	if len(parts) != 3 {
		return Key{}, false
	}
	closed, err := time.Parse(timeLayout, parts[0])
	key := Key{Closed: closed, ID: api.TaskID(parts[1]), RunID: parts[2]}
	return key, err == nil && key.ID.Validate() == nil
}

// keys returns those that name the files of a directory, oldest first.
func (a Archive) keys(ctx context.Context, dir string) (keys []Key, _ error) {
	files, err := a.list(ctx, dir)
	for _, found := range files {
		if key, ok := parseKey(found.name); ok {
			keys = append(keys, key)
		}
	}
	return keys, a.failed("list "+dir, err)
}

func taskDir(id api.TaskID) string { return path.Join(recordsDir, string(id)) }

func hourDir(closed time.Time) string { return path.Join(endedDir, closed.UTC().Format(hourLayout)) }

func runDir(run string) string { return path.Join(runsDir, digest(run)) }

func (k Key) recordName() string { return path.Join(taskDir(k.ID), k.String()) }

func (k Key) endedName() string { return path.Join(hourDir(k.Closed), k.String()) }

func (k Key) runName(run, owner string) string {
	return path.Join(runDir(run), k.String()+ownerSuffix(owner))
}

func ownerSuffix(owner string) string { return "@" + digest(owner) }

// digest makes a file's name of a user's text.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}
