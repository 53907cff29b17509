package task

import (
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/internal/payload"
	"github.com/stowage-dev/stowage/workflows/internal/durable"
)

// This file saves, in a task's release, the logs that its worker has not.

const (
	// longestLogsStart bounds the waits of the Job that saves logs which are unlikely to end.
	longestLogsStart = 10 * time.Minute
	// slowLogs is how long readers wait for that Job while something holds it up.
	slowLogs = 20 * time.Second
)

// logProgress says whether the task's release must still save its logs.
func (t *task) logProgress() api.LogProgress {
	whole := !t.cutShort
	for _, result := range t.Executors {
		whole = whole && result.Logged != nil && result.Stdout.Offset == 0 && result.Stderr.Offset == 0
	}
	switch {
	case whole:
		return api.LogsInRecord
	case t.logsSaved && len(t.earlierWorkspaces) == 0:
		return api.LogsSaved
	}
	return ""
}

// setLogProgress replaces the value, which the status that was last saved shares.
func setLogProgress(j *durable.Journal, progress api.LogProgress) {
	if j.Logs != nil {
		logs := *j.Logs
		logs.Progress = progress
		j.Logs = &logs
	}
}

// saveLogs fails while the archive is down. One that refuses, or never comes back, must not keep the task's storage from going.
func (r *release) saveLogs(ctx workflow.Context, pending payload.PendingRelease, began time.Time) error {
	watching, stop := workflow.WithCancel(ctx)
	defer stop()
	workflow.Go(watching, r.noticeSlowLogs)
	for _, claim := range append([]string{pending.Workspace}, r.earlierWorkspaces...) {
		runner := r.runner(pending.Owner, r.limits.Retries)
		runner.progress.Claims, runner.Deadlines = map[string]string{pending.Workspace: claim}, r.logsDeadlines()
		err := runner.run(ctx, *pending.Logs)
		if _, down := errors.AsType[*api.Wait](err); down && workflow.Now(ctx).Sub(began) < longestOutage {
			setLogProgress(r.journal, api.LogsDelayed)
			return err
		} else if err != nil {
			r.journal.Note(ctx, "the archive may lack a part of the task's log: %v", err)
		}
	}
	setLogProgress(r.journal, api.LogsSaved)
	if r.request.SaveLogs = false; r.request.Outcome != nil {
		r.request.Outcome.LogsSaved = true
	}
	return nil
}

// logsDeadlines outlast a full cluster and an archive that cannot be mounted, unless the workspace may be on a dead node.
func (r *release) logsDeadlines() map[api.Cause]time.Duration {
	limit := longestOutage
	if r.nodeFailed {
		limit = longestLogsStart
	}
	return map[api.Cause]time.Duration{
		api.CauseQuota: longestOutage, api.CauseOther: limit, api.CauseClaim: limit, api.CauseSchedule: limit, api.CauseMount: limit,
		api.CauseImagePull: longestLogsStart,
	}
}

func (r *release) noticeSlowLogs(ctx workflow.Context) {
	for durable.Sleep(ctx, slowLogs, "wait for the logs to be saved") == nil {
		if r.journal.Waiting != "" {
			setLogProgress(r.journal, api.LogsDelayed)
			r.journal.Save(ctx)
			return
		}
	}
}
