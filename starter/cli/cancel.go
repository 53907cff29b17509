package cli

import (
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
)

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel [ID...]",
		Short:   "Ask tasks to stop, without waiting for them",
		Long:    "Ask the named tasks to stop, or else the unfinished ones that the filters select. It does not wait for them.",
		Example: "  stowage task cancel --run nightly --yes",
	}
	selected := bindSelection(cmd, cobra.ArbitraryArgs)
	return withTasks(cmd, func(s taskSession, args []string) error {
		if len(args) > 0 {
			return s.cancelNamed(cmd, args)
		}
		ids, err := selected.confirmed(s, "unfinished", func(state tes.State) bool { return !state.Final() })
		if err != nil || len(ids) == 0 {
			return err
		}
		var canceled atomic.Int64
		err = changeEach(cmd, len(ids), func(i int) error {
			err := s.Cancel(cmd.Context(), ids[i])
			if err == nil {
				canceled.Add(1)
			}
			return err
		})
		say(cmd, "canceling %s", countTasks(int(canceled.Load()), ""))
		return err
	})
}

func (s taskSession) cancelNamed(cmd *cobra.Command, ids []string) error {
	return changeEach(cmd, len(ids), func(i int) error { return s.requestCancel(cmd, api.TaskID(ids[i])) })
}

func (s taskSession) requestCancel(cmd *cobra.Command, id api.TaskID) error {
	task, err := s.Describe(cmd.Context(), id)
	if err != nil {
		return err
	}
	if task.State.Final() {
		say(cmd, "task %s has already ended as %s", id, task.State)
		return nil
	}
	if err := s.Cancel(cmd.Context(), id); err != nil {
		return err
	}
	say(cmd, "canceling task %s", id)
	return nil
}
