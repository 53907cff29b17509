package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

// rerun is a new task, and the failed one that it resumes.
type rerun struct {
	ID api.TaskID `json:"id"`
	Of api.TaskID `json:"of"`
}

func rerunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rerun [ID]",
		Short: "Resume failed tasks at the step that failed, and print the new tasks' IDs",
		Long: `Resume a failed task from its kept workspace, and print the new task's ID. If only the
upload failed, the new task uploads and runs no executor. Otherwise it starts at the
step that failed, which needs a snapshot of a ZFS workspace.

With filters, resume each failed task that they select. Repeating the command resumes
no task twice, unless it has another --idempotency-key.`,
		Example: "  stowage task rerun --run nightly --state system_error --yes",
	}
	selected, format, key := bindSelection(cmd, cobra.ExactArgs(1)), BindFormat(cmd), bindIdempotencyKey(cmd)
	return withTasks(cmd, func(s taskSession, args []string) error {
		if len(args) == 1 {
			id, err := s.Rerun(cmd.Context(), api.TaskID(args[0]), starter.WithIdempotencyKey(*key))
			if err != nil {
				return err
			}
			return printID(cmd, format, id)
		}
		ids, err := selected.confirmed(s, "failed", func(state tes.State) bool { return state == tes.ExecutorError || state == tes.SystemError })
		if err != nil {
			return err
		}
		reruns, err := s.rerunEach(cmd, ids, *key)
		return errors.Join(err, format.Print(cmd.OutOrStdout(), map[string][]rerun{"tasks": reruns}, func(t *Table) {
			for _, task := range reruns {
				t.Row(string(task.ID))
			}
		}))
	})
}

// rerunEach returns the tasks that it started, also with an error.
func (s taskSession) rerunEach(cmd *cobra.Command, failed []api.TaskID, key string) ([]rerun, error) {
	reruns := make([]rerun, len(failed))
	err := changeEach(cmd, len(failed), func(i int) error {
		id, err := s.Rerun(cmd.Context(), failed[i], starter.WithIdempotencyKey(fmt.Sprintf("rerun/%s/%s", failed[i], key)))
		if err == nil {
			reruns[i] = rerun{ID: id, Of: failed[i]}
			say(cmd, "task %s is the rerun of task %s", id, failed[i])
		}
		return err
	})
	return slices.DeleteFunc(reruns, func(task rerun) bool { return task.ID == "" }), err
}
