package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

func filterFlags() []string { return []string{"run", "tag", "state", "name-prefix", "owner"} }

// bindFilter gives a command the flags that select tasks.
func bindFilter(cmd *cobra.Command) *starter.Filter {
	filter, flags := &starter.Filter{Tags: map[string]string{}}, cmd.Flags()
	flags.StringVar(&filter.Run, "run", "", "only the tasks of this `RUN`")
	flags.StringVar(&filter.NamePrefix, "name-prefix", "", "only tasks whose name starts with this `TEXT`")
	flags.StringVar(&filter.Owner, "owner", "", "only tasks that this `OWNER` submitted through the TES server, such as basic:ada, or - for those with no owner")
	flags.Func("state", "only tasks in this `STATE`, such as RUNNING", func(value string) error {
		if filter.State = tes.State(strings.ToUpper(value)); value != "" && !slices.Contains(tes.States(), filter.State) {
			return fmt.Errorf("must be one of %v", tes.States())
		}
		return nil
	})
	flags.Func("tag", "only tasks with this `KEY[=VALUE]`; may be repeated", func(tag string) error {
		key, value, _ := strings.Cut(tag, "=")
		if earlier := filter.Tags[key]; earlier != "" && value != "" && value != earlier {
			return fmt.Errorf("%q is given with two values, and a task has only one", key)
		}
		filter.Tags[key] = cmp.Or(value, filter.Tags[key])
		return nil
	})
	return filter
}

// refuseEmptyFilters keeps a shell variable that is not set from selecting more tasks than were meant.
func refuseEmptyFilters(cmd *cobra.Command) {
	for _, name := range filterFlags() {
		flag := cmd.Flags().Lookup(name)
		flag.Value = nonEmpty{flag.Value, name == "tag"}
	}
}

type nonEmpty struct {
	pflag.Value
	// pair is set for KEY=VALUE, whose value must not be empty either.
	pair bool
}

func (n nonEmpty) Set(text string) error {
	if _, value, found := strings.Cut(text, "="); text == "" || n.pair && found && value == "" {
		return errors.New("the value must not be empty")
	}
	return n.Value.Set(text)
}

// checkOneOwner keeps apart the runs to which different users have given one name.
func checkOneOwner(run string, owners []string) error {
	if owners = slices.Compact(slices.Sorted(slices.Values(owners))); len(owners) > 1 {
		return fmt.Errorf("%d owners have a run named %q; choose one with --owner: %q", len(owners), run, owners)
	}
	return nil
}

// checkOneRun is checkOneOwner for tasks that are all in runs of one name, however they were selected.
func checkOneRun(tasks []starter.Summary) error {
	var run string
	var owners []string
	for _, task := range tasks {
		if run = cmp.Or(run, task.Run()); task.Run() == "" || task.Run() != run {
			return nil
		}
		owners = append(owners, cmp.Or(task.Owner, api.NoOwner))
	}
	return checkOneOwner(run, owners)
}
