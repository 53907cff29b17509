package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/starter"
)

func taskCommand() *cobra.Command {
	return group("task", "Submit, inspect and cancel tasks",
		submitCommand(), getCommand(), listCommand(), waitCommand(), logsCommand(), cancelCommand(), rerunCommand(), releaseCommand())
}

func submitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit FILE",
		Short: "Submit a task, and print its ID",
		Long:  "Submit a TES task, written as JSON or YAML, and print its ID. FILE may be - for standard input.",
	}
	format := BindFormat(cmd)
	return submitting(cmd, func(_ taskSession, id api.TaskID) error { return printID(cmd, format, id) })
}

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "release ID", Short: "Give up a task's kept workspace now, with any output that was not stored"}
	return aboutTask(cmd, func(s taskSession, id api.TaskID) error {
		if err := s.Release(cmd.Context(), id); err != nil {
			return err
		}
		say(cmd, "released the workspace of task %s", id)
		return nil
	})
}

func printID(cmd *cobra.Command, format *Format, id api.TaskID) error {
	return format.Print(cmd.OutOrStdout(), map[string]api.TaskID{"id": id}, func(t *Table) { t.Row(string(id)) })
}

// aboutTask makes a command whose one argument is a task's ID.
func aboutTask(cmd *cobra.Command, work func(taskSession, api.TaskID) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = takes(cobra.ExactArgs(1)), cobra.NoFileCompletions
	return withTasks(cmd, func(s taskSession, args []string) error { return work(s, api.TaskID(args[0])) })
}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get ID", Short: "Show a task; as JSON or YAML, its full TES record"}
	format := BindFormat(cmd)
	return aboutTask(cmd, func(s taskSession, id api.TaskID) error {
		record, err := s.getWithWorkspace(cmd.Context(), id)
		if err != nil {
			return err
		}
		if direct, ok := s.taskClient.(*starter.Client); ok {
			record = direct.WithLiveTails(cmd.Context(), direct.WithInputs(cmd.Context(), record))
		}
		return format.Print(cmd.OutOrStdout(), record.TES(), func(t *Table) {
			s.drawResult(t, record)
			drawLog(t, record.Status.Log)
		})
	})
}

func waitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "wait ID", Short: "Wait for a task to end, and fail unless it is COMPLETE"}
	format := BindFormat(cmd)
	released := cmd.Flags().Bool("released", false, "also wait until the task's storage is gone")
	timeout := cmd.Flags().Duration("timeout", 0, "give up after this long, and leave the task running")
	return aboutTask(cmd, func(s taskSession, id api.TaskID) error {
		ctx := cmd.Context()
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		wait := s.Wait
		if *released {
			wait = s.WaitReleased
		}
		switch record, err := wait(ctx, id); {
		case err == nil, errors.Is(err, starter.ErrNotReleased):
			return s.conclude(cmd, record, *format)
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return fmt.Errorf("gave up on task %s after %s; it goes on running", id, *timeout)
		default:
			return err
		}
	})
}

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logs ID", Short: "Write what a task's executors wrote to stdout and stderr"}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on as output is produced, until the task ends")
	return aboutTask(cmd, func(s taskSession, id api.TaskID) error {
		var options []starter.LogsOption
		if *follow {
			options = append(options, starter.WithFollow())
		}
		return s.Logs(cmd.Context(), id, cmd.OutOrStdout(), cmd.ErrOrStderr(), options...)
	})
}
