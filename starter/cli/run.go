package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

const (
	submitTimeout = time.Minute
	cancelRetry   = time.Second
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Submit a task and follow it to its end",
		Long: `Submit a TES task, written as JSON or YAML, and follow it until its storage is released.
FILE may be - for standard input. The exit code is 0 only if the task is COMPLETE.

The first Ctrl-C cancels the task. The second leaves, and the cleanup goes on.
With -o json or -o yaml, the executors' output goes to standard error.`,
		Example: "  stowage run task.yaml\n  stowage run task.yaml -o json > result.json",
	}
	format := BindFormat(cmd)
	return submitting(cmd, func(s taskSession, id api.TaskID) error {
		record, err := s.follow(cmd, id, *format)
		if err != nil {
			return fmt.Errorf("%w\nThe task may still be running; see \"stowage task get %s\"", err, id)
		}
		return s.conclude(cmd, record, *format)
	})
}

// submitting makes a command that submits the task in its one argument, a file.
func submitting(cmd *cobra.Command, then func(taskSession, api.TaskID) error) *cobra.Command {
	key := bindIdempotencyKey(cmd)
	cmd.Args = takes(cobra.ExactArgs(1))
	var task tes.Task
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		task, err = readTask(cmd, args[0])
		return err
	}
	return withTasks(cmd, func(s taskSession, _ []string) error {
		id, err := s.submit(cmd.Context(), task, *key)
		if err != nil {
			return err
		}
		return then(s, id)
	})
}

func bindIdempotencyKey(cmd *cobra.Command) *string {
	return cmd.Flags().String("idempotency-key", "", "submit at most one task under this `KEY`, however often the command is repeated")
}

// submit is not interrupted halfway, which could start a task whose ID nobody knows.
func (s taskSession) submit(ctx context.Context, task tes.Task, key string) (api.TaskID, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), submitTimeout)
	defer cancel()
	return s.Submit(ctx, task, starter.WithIdempotencyKey(key))
}

// follow shows a task's progress and output until its storage is gone. The end
// of the command's context cancels the task, and not the following.
func (s taskSession) follow(cmd *cobra.Command, id api.TaskID, format Format) (starter.Record, error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer stop()
	screen := newScreen(cmd.OutOrStdout(), cmd.ErrOrStderr())
	screen.say("task %s", id)
	if link := s.link(id); link != "" {
		screen.say("web UI: %s", link)
	}
	defer context.AfterFunc(cmd.Context(), func() { s.cancel(ctx, id, screen) })()

	stdout := screen.stdout
	if format != FormatTable {
		stdout = screen.stderr
	}
	both, running := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer screen.endLines()
		return s.Logs(running, id, stdout, screen.stderr, starter.WithFollow())
	})
	both.Go(func() error {
		progress := progress{say: screen.say, told: map[api.LogEntry]bool{}}
		for status, err := range s.Watch(running, id) {
			if err != nil {
				return err
			}
			if progress.show(status); status.State.Final() && status.Logs.Delayed() {
				screen.say("the task keeps its workspace until its log is in the archive")
				break
			}
		}
		return nil
	})
	if err := both.Wait(); err != nil {
		return starter.Record{}, err
	}
	return s.Get(ctx, id)
}

// cancel keeps asking, since an outage of Temporal must not swallow a Ctrl-C.
func (s taskSession) cancel(ctx context.Context, id api.TaskID, screen *screen) {
	screen.answer("canceling the task; press Ctrl-C again to leave without waiting")
	for {
		err := s.Cancel(ctx, id)
		if err == nil || ctx.Err() != nil {
			return
		}
		screen.answer("the task is not canceled yet: %v", err)
		select {
		case <-ctx.Done():
		case <-time.After(cancelRetry):
		}
	}
}

// conclude prints an ended task, and fails unless it is COMPLETE.
func (s taskSession) conclude(cmd *cobra.Command, record starter.Record, format Format) error {
	if err := format.Print(cmd.OutOrStdout(), record.TES(), func(t *Table) { s.drawResult(t, record) }); err != nil {
		return err
	}
	status := record.Status
	if record.Closed && !status.Released {
		say(cmd, "warning: %v", starter.ErrNotReleased)
	}
	switch {
	case status.State == tes.Complete:
		return nil
	case status.Reason == "":
		return fmt.Errorf("task %s ended as %s", record.ID, status.State)
	default:
		return fmt.Errorf("task %s ended as %s: %s", record.ID, status.State, status.Reason)
	}
}
