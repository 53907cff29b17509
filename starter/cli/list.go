package cli

import (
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
	format, flags := BindFormat(cmd), cmd.Flags()
	flags.StringVar(&filter.NamePrefix, "name-prefix", "", "only tasks whose name starts with this `TEXT`")
	flags.StringVar(&filter.Owner, "owner", "", "only tasks that this `USER` submitted through the TES server")
	state := flags.String("state", "", "only tasks in this `STATE`, such as RUNNING")
	tags := flags.StringArray("tag", nil, "only tasks with this `KEY[=VALUE]`; may be repeated")
	limit := flags.Uint("limit", defaultListLimit, "the most tasks to list, or 0 for all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filter.State, filter.Tags = tes.State(strings.ToUpper(*state)), map[string]string{}
		for _, tag := range *tags {
			key, value, _ := strings.Cut(tag, "=")
			filter.Tags[key] = value
		}
		return connected(cmd, func(s session) error {
			page := starter.Page{Tasks: []starter.Summary{}}
			for task, err := range s.All(cmd.Context(), filter) {
				if err != nil {
					return err
				}
				if *limit > 0 && uint(len(page.Tasks)) == *limit {
					say(cmd, "there are more than %d tasks; --limit 0 lists them all", *limit)
					break
				}
				page.Tasks = append(page.Tasks, task)
			}
			return format.Print(cmd.OutOrStdout(), page, func(t *Table) { drawTasks(t, page.Tasks) })
		})
	}
	return cmd
}

func drawTasks(t *Table, tasks []starter.Summary) {
	t.Row("ID", "STATE", "CREATED", "NAME")
	for _, task := range tasks {
		t.Row(string(task.ID), string(task.State), task.Created.Local().Format(time.DateTime), task.Name)
	}
}
