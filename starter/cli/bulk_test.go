package cli

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stowage-dev/stowage/api"
	"github.com/stowage-dev/stowage/api/tes"
	"github.com/stowage-dev/stowage/starter"
	"github.com/stowage-dev/stowage/tests/standin"
)

// pipeline is a run that no other test uses.
type pipeline struct {
	t        *testing.T
	run      string
	director *standin.Connection
	client   *starter.Client
}

func newPipeline(t *testing.T) pipeline {
	isolate(t)
	director := standin.Connect(t, standin.Served)
	return pipeline{t: t, run: rand.Text(), director: director, client: starter.New(director)}
}

// add returns a task of the run once the index shows it with this status.
func (p pipeline) add(name, owner string, status api.Status) api.TaskID {
	p.t.Helper()
	task := tes.Task{Name: name, Tags: map[string]string{"run": p.run, "name": name}, Executors: []tes.Executor{{Image: "a", Command: []string{"b"}}}}
	id, err := p.client.Submit(p.t.Context(), task, starter.WithOwner(owner))
	require.NoError(p.t, err)
	p.director.SetStatus(p.t, id, status)
	standin.Eventually(p.t, func(c *assert.CollectT) {
		page, err := p.client.List(p.t.Context(), starter.ListRequest{Filter: starter.Filter{Tags: task.Tags, Owner: cmp.Or(owner, api.NoOwner), State: status.State}})
		require.NoError(c, err)
		require.Len(c, page.Tasks, 1)
	})
	return id
}

// canceled returns those of the tasks that have been asked to stop.
func (p pipeline) canceled(ids ...api.TaskID) (asked []api.TaskID) {
	p.t.Helper()
	for _, id := range ids {
		response, err := p.director.DescribeWorkflowExecution(p.t.Context(), string(id), "")
		require.NoError(p.t, err)
		if response.GetWorkflowExtendedInfo().GetCancelRequested() {
			asked = append(asked, id)
		}
	}
	return asked
}

var running = api.Status{State: tes.Running}

func TestEachFilterCancelsOnlyTheUnfinishedTasksThatItSelects(t *testing.T) {
	p := newPipeline(t)
	all := []api.TaskID{p.add("a", "", api.Status{State: tes.Queued}), p.add("b", "", running), p.add("c", "", running), p.add("d", "", running)}
	p.add("e", "", finished(tes.Complete, 0, ""))
	all = append(all, newPipeline(t).add("a", "", running))

	_, stderr := stowage(t, exitUsage, "y\n", "task", "cancel", "--run", p.run)
	assert.Contains(t, stderr, "this would cancel 4 unfinished tasks, and there is no terminal to ask on; add --yes")
	assert.Empty(t, p.canceled(all...))

	for i, filter := range []string{"--state=queued", "--tag=name=b", "--name-prefix=c", "--run=" + p.run} {
		stowage(t, exitOK, "", "task", "cancel", "--run", p.run, filter, "--yes")
		assert.Equal(t, all[:i+1], p.canceled(all...), filter)
	}
	_, stderr = stowage(t, exitOK, "", "task", "cancel", "--run", p.run, "--state", "complete")
	assert.Contains(t, stderr, "nothing to cancel: the filters select 1 task, and no unfinished one")
}

func TestASelectionThatMayNotBeWhatWasMeantIsRefused(t *testing.T) {
	isolate(t)
	for _, command := range []string{"cancel", "rerun"} {
		for args, want := range map[string]string{
			"--yes":                  "name a task by its ID, or select tasks",
			"--yes --run=":           `"--run" flag: the value must not be empty`,
			"--yes --tag=batch=":     `"--tag" flag: the value must not be empty`,
			"--yes --state=done":     `"--state" flag: must be one of`,
			"--tag=a=1 --tag=a=2":    "is given with two values",
			"--yes --run=r sometask": "give IDs or filters, not both",
		} {
			_, stderr := stowage(t, exitUsage, "", append([]string{"task", command}, strings.Fields(args)...)...)
			assert.Contains(t, stderr, want, args)
		}
	}
}

func TestARunThatTwoOwnersHaveMustBeChosenByOwner(t *testing.T) {
	p := newPipeline(t)
	hers, his, direct := p.add("a", "basic:ada", running), p.add("a", "basic:ben", running), p.add("a", "", running)
	p.add("a", "basic:done", api.Status{State: tes.Complete, Released: true})

	for _, args := range [][]string{{"task", "cancel", "--yes", "--run", p.run}, {"task", "cancel", "--yes", "--tag", "run=" + p.run}, {"run-report", p.run}} {
		_, stderr := stowage(t, exitFailure, "", args...)
		assert.Contains(t, stderr, `choose one with --owner: ["-" "basic:ada" "basic:ben" "basic:done"]`)
		stowage(t, exitOK, "", append(args, "--owner", "basic:ada")...)
	}
	assert.Equal(t, []api.TaskID{hers}, p.canceled(hers, his, direct))
	stowage(t, exitOK, "", "task", "cancel", "--yes", "--run", p.run, "--owner", api.NoOwner)
	assert.Equal(t, []api.TaskID{direct}, p.canceled(his, direct))
}

func TestLongWorkIsConcurrentShowsProgressAndOutlastsABusyServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr capture
		cmd := &cobra.Command{Use: "cancel"}
		cmd.SetErr(&stderr)
		cmd.SetContext(t.Context())
		attempts := make([]int, 2*concurrentChanges)

		err := changeEach(cmd, len(attempts), func(i int) error {
			time.Sleep(progressInterval * 2 / 3)
			if attempts[i]++; i == len(attempts)-1 && attempts[i] < 3 {
				return starter.ErrUnavailable
			} else if i < maxShownFailures+2 {
				return fmt.Errorf("failure %d", i)
			}
			return nil
		})

		assert.Contains(t, stderr.String(), "cancel: 16 of 32 done\ncancel: 31 of 32 done\n")
		assert.Regexp(t, `(?s)^failure 0\n.*failure 19\nand 2 more$`, err.Error())
		assert.Equal(t, []int{1, 1, 3}, []int{attempts[0], attempts[30], attempts[31]})

		var begun atomic.Int32
		err = changeEach(cmd, 1000, func(int) error {
			begun.Add(1)
			return starter.ErrUnavailable
		})
		require.ErrorIs(t, err, starter.ErrUnavailable)
		assert.Less(t, begun.Load(), int32(1000), "an outage ends the work")
	})
}
