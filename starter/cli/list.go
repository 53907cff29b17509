package cli

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/starter"
)

const defaultListLimit = 100

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List tasks, the running and the newest first",
		Example: "  stowage task list --run nightly --state running",
		Args:    takes(cobra.NoArgs),
	}
	filter, flags := bindFilter(cmd), cmd.Flags()
	limit := flags.Uint("limit", defaultListLimit, "the most tasks to list, or 0 for all")
	kept := flags.Bool("kept", false, "list the tasks whose workspaces are kept, the first to expire first, even those whose records are gone")
	for _, other := range append(filterFlags(), "limit") {
		cmd.MarkFlagsMutuallyExclusive("kept", other)
	}
	format := BindFormat(cmd)
	return withTasks(cmd, func(s taskSession, _ []string) (err error) {
		var page starter.Page
		if *kept {
			page.Tasks, err = s.listKept(cmd.Context())
		} else {
			page.Tasks, err = s.list(cmd, *filter, *limit)
			s.markKept(cmd, page.Tasks)
		}
		if err != nil {
			return err
		}
		return format.Print(cmd.OutOrStdout(), page, func(t *Table) { drawTasks(t, page) })
	})
}

func (s taskSession) list(cmd *cobra.Command, filter starter.Filter, limit uint) ([]starter.Summary, error) {
	tasks := []starter.Summary{}
	var found atomic.Int64
	defer showProgress(cmd, func() string { return fmt.Sprintf("found %d tasks so far", found.Load()) })()
	for task, err := range s.All(cmd.Context(), filter) {
		if err != nil {
			return nil, err
		}
		if limit > 0 && uint(len(tasks)) == limit {
			say(cmd, "there are more than %d tasks; --limit 0 lists them all", limit)
			break
		}
		tasks = append(tasks, task)
		found.Add(1)
	}
	return tasks, nil
}

// drawTasks has a column for runs, or for kept workspaces, only when there is one.
func drawTasks(t *Table, page starter.Page) {
	anyKept := slices.ContainsFunc(page.Tasks, func(task starter.Summary) bool { return !task.RetainedUntil.IsZero() })
	anyRun := slices.ContainsFunc(page.Tasks, func(task starter.Summary) bool { return task.Run() != "" })
	row := func(id, state, created, until, run, name string) {
		cells := []string{id, state, created}
		if anyKept {
			cells = append(cells, until)
		}
		if anyRun {
			cells = append(cells, run)
		}
		t.Row(append(cells, name)...)
	}
	row("ID", "STATE", "CREATED", "KEPT UNTIL", "RUN", "NAME")
	for _, task := range page.Tasks {
		until := "-"
		if !task.RetainedUntil.IsZero() {
			until = task.RetainedUntil.Local().Format(time.DateTime)
		}
		row(string(task.ID), string(task.State), task.Created.Local().Format(time.DateTime), until, cmp.Or(shorten(task.Run()), "-"), task.Name)
	}
}
