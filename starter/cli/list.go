package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

const defaultListLimit = 100

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List tasks, the running and the newest first",
		Example: "  stowage task list --state running --tag project=atlas",
		Args:    takes(cobra.NoArgs),
	}
	var filter starter.Filter
	flags := cmd.Flags()
	flags.StringVar(&filter.NamePrefix, "name-prefix", "", "only tasks whose name starts with this `TEXT`")
	flags.StringVar(&filter.Owner, "owner", "", "only tasks that this `OWNER` submitted through the TES server, such as basic:ada")
	state := flags.String("state", "", "only tasks in this `STATE`, such as RUNNING")
	tags := flags.StringArray("tag", nil, "only tasks with this `KEY[=VALUE]`; may be repeated")
	limit := flags.Uint("limit", defaultListLimit, "the most tasks to list, or 0 for all")
	kept := flags.Bool("kept", false, "list the tasks whose workspaces are kept, the first to expire first, even those whose records are gone")
	for _, other := range []string{"name-prefix", "owner", "state", "tag", "limit"} {
		cmd.MarkFlagsMutuallyExclusive("kept", other)
	}
	format := BindFormat(cmd)
	return withTasks(cmd, func(s taskSession, _ []string) (err error) {
		filter.State, filter.Tags = tes.State(strings.ToUpper(*state)), map[string]string{}
		for _, tag := range *tags {
			key, value, _ := strings.Cut(tag, "=")
			filter.Tags[key] = value
		}
		var page starter.Page
		if *kept {
			page.Tasks, err = s.listKept(cmd.Context())
		} else {
			page.Tasks, err = s.list(cmd, filter, *limit)
		}
		if err != nil {
			return err
		}
		return format.Print(cmd.OutOrStdout(), page, func(t *Table) { drawTasks(t, page) })
	})
}

func (s taskSession) list(cmd *cobra.Command, filter starter.Filter, limit uint) ([]starter.Summary, error) {
	tasks := []starter.Summary{}
	for task, err := range s.All(cmd.Context(), filter) {
		if err != nil {
			return nil, err
		}
		if limit > 0 && uint(len(tasks)) == limit {
			say(cmd, "there are more than %d tasks; --limit 0 lists them all", limit)
			break
		}
		tasks = append(tasks, task)
	}
	s.markKept(cmd, tasks)
	return tasks, nil
}

// drawTasks has a column for kept workspaces only when there is one.
func drawTasks(t *Table, page starter.Page) {
	anyKept := slices.ContainsFunc(page.Tasks, func(task starter.Summary) bool { return !task.RetainedUntil.IsZero() })
	row := func(id, state, created, until, name string) {
		if anyKept {
			t.Row(id, state, created, until, name)
		} else {
			t.Row(id, state, created, name)
		}
	}
	row("ID", "STATE", "CREATED", "KEPT UNTIL", "NAME")
	for _, task := range page.Tasks {
		until := "-"
		if !task.RetainedUntil.IsZero() {
			until = task.RetainedUntil.Local().Format(time.DateTime)
		}
		row(string(task.ID), string(task.State), task.Created.Local().Format(time.DateTime), until, task.Name)
	}
}
