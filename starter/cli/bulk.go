package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
)

const (
	concurrentChanges = 16
	progressInterval  = time.Second
	// These bound the tasks that a question shows, and the failures that an error lists.
	maxShownTasks    = 10
	maxShownFailures = 20
)

// selection is the tasks that a command changes: those that its arguments name, or else those that its filters select.
type selection struct {
	cmd    *cobra.Command
	filter *starter.Filter
	yes    *bool
}

// bindSelection takes ids as the check of a command's arguments when it has no filter.
func bindSelection(cmd *cobra.Command, ids cobra.PositionalArgs) selection {
	s := selection{cmd: cmd, filter: bindFilter(cmd), yes: cmd.Flags().BoolP("yes", "y", false, "change the tasks that the filters select without asking")}
	refuseEmptyFilters(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch filtered := slices.ContainsFunc(filterFlags(), cmd.Flags().Changed); {
		case !filtered && len(args) == 0:
			return misuse("name a task by its ID, or select tasks with --run, --tag, --state, --name-prefix or --owner")
		case !filtered:
			return takes(ids)(cmd, args)
		case len(args) > 0:
			return misuse("give IDs or filters, not both")
		default:
			return nil
		}
	}
	return s
}

// confirmed returns the tasks that the filters select and that are in a state to be changed, once the user has agreed.
func (s selection) confirmed(session taskSession, adjective string, changeable func(tes.State) bool) ([]api.TaskID, error) {
	tasks, err := session.list(s.cmd, *s.filter, 0)
	if err := cmp.Or(err, checkOneRun(tasks)); err != nil {
		return nil, err
	}
	matched := len(tasks)
	tasks = slices.DeleteFunc(tasks, func(task starter.Summary) bool { return !changeable(task.State) })
	if len(tasks) == 0 {
		say(s.cmd, "nothing to %s: the filters select %s, and no %s one", s.cmd.Name(), countTasks(matched, ""), adjective)
		return nil, nil
	}
	ids := make([]api.TaskID, len(tasks))
	for i, task := range tasks {
		ids[i] = task.ID
	}
	if !*s.yes {
		err = s.ask(s.cmd.Name()+" "+countTasks(len(tasks), adjective), tasks)
	}
	return ids, err
}

func (s selection) ask(action string, tasks []starter.Summary) error {
	out := s.cmd.ErrOrStderr()
	shown := starter.Page{Tasks: tasks[:min(len(tasks), maxShownTasks)]}
	if err := FormatTable.Print(out, nil, func(t *Table) { drawTasks(t, shown) }); err != nil {
		return err
	}
	if more := len(tasks) - len(shown.Tasks); more > 0 {
		say(s.cmd, "and %d more", more)
	}
	return confirm(s.cmd, action)
}

// changeEach goes on past a task that fails. A change must be safe to repeat,
// as it is when the server is busy or limits its user.
func changeEach(cmd *cobra.Command, tasks int, change func(i int) error) error {
	var done atomic.Int64
	stop := showProgress(cmd, func() string { return fmt.Sprintf("%s: %d of %d done", cmd.Name(), done.Load(), tasks) })
	failures := make([]error, tasks)
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(concurrentChanges)
	for i := 0; i < tasks && ctx.Err() == nil; i++ {
		group.Go(func() error {
			if failures[i] = whileUnavailable(ctx, func() error { return change(i) }); errors.Is(failures[i], starter.ErrUnavailable) {
				return failures[i] // The rest would each wait as long, and fail too.
			}
			done.Add(1)
			return nil
		})
	}
	err := group.Wait()
	stop()
	if err := cmp.Or(cmd.Context().Err(), err); err != nil {
		return fmt.Errorf("stopped early; the same command does the rest: %w", err)
	}
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if more := len(failures) - maxShownFailures; more > 0 {
		failures = append(failures[:maxShownFailures], fmt.Errorf("and %d more", more))
	}
	return errors.Join(failures...)
}

// whileUnavailable repeats a call a few times, with pauses of several seconds in all.
func whileUnavailable(ctx context.Context, call func() error) error {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 7}
	return retry.OnError(backoff, func(err error) bool { return errors.Is(err, starter.ErrUnavailable) && ctx.Err() == nil }, call)
}

// showProgress writes a line every second until stop is called, so quick work writes none.
func showProgress(cmd *cobra.Command, line func() string) (stop func()) {
	stopped, ticker := make(chan struct{}), time.NewTicker(progressInterval)
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			select {
			case <-ticker.C:
				say(cmd, "%s", line())
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		writer.Wait()
	}
}

func countTasks(n int, adjective string) string {
	return english.Plural(n, strings.TrimSpace(adjective+" task"), "")
}
