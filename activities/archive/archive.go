// Package archive holds the sweep's activity that stores the records that the archive lacks, and deletes those that have expired.
package archive

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/config"
	"github.com/stowage-dev/stowage/internal/task/archive"
)

const (
	// reachTimeout keeps a silent archive from holding a sweep up.
	reachTimeout = 15 * time.Second
	// workTimeout bounds each half of the work. The next sweep goes on with it.
	workTimeout       = 2 * time.Minute
	heartbeatInterval = 5 * time.Second
	concurrentTasks   = 8
)

// Activities are the cluster pool's activities for the archive.
type Activities struct {
	Config       *config.Live
	Temporal     client.Client
	Installation string
	// ArchiveRecord stores the record of one of a task's workflows.
	ArchiveRecord func(ctx context.Context, id api.TaskID, runID string) error
}

// SweepArchive returns a warning for each kind of work that it left undone.
func (a *Activities) SweepArchive(ctx context.Context) (warnings []string, _ error) {
	settings := a.Config.Current().Archive
	if settings.URL == "" {
		return nil, nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go wait.UntilWithContext(ctx, func(ctx context.Context) { activity.RecordHeartbeat(ctx) }, heartbeatInterval)

	store := archive.Archive(settings.Archive)
	progress, err := a.progress(ctx, store)
	if err != nil {
		return []string{fmt.Sprintf("no record was archived or expired: %v", err)}, ctx.Err()
	}
	// Expiry comes last, and so also finds the logs of a task that was archived too late.
	if err := a.catchUp(ctx, store, progress); err != nil {
		warnings = append(warnings, fmt.Sprintf("not every closed task has been archived: %v", err))
	}
	if err := a.expire(ctx, store, time.Now().Add(-settings.Expiry)); err != nil {
		warnings = append(warnings, fmt.Sprintf("not all that has expired has been deleted from the archive: %v", err))
	}
	return warnings, ctx.Err()
}

func (a *Activities) progress(ctx context.Context, store archive.Archive) (archive.Progress, error) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	return store.Progress(ctx, a.Installation)
}

// failures sums up the tasks that could not be dealt with, so that none holds up the rest.
type failures struct {
	mu    sync.Mutex
	count int
	// oldest is when the oldest of the tasks closed, and cause is its error.
	oldest time.Time
	cause  error
}

func (f *failures) add(closed time.Time, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		return
	}
	if f.count++; f.cause == nil || closed.Before(f.oldest) {
		f.oldest, f.cause = closed, err
	}
}

func (f *failures) err() error {
	if f.count > 1 {
		return fmt.Errorf("%w; and %d more", f.cause, f.count-1)
	}
	return f.cause
}
