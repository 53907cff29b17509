package starter

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/stowage-dev/stowage/api"
)

// submitAsBefore indexes a task's tags and not its run, as earlier releases did.
func (f *fixture) submitAsBefore(name string, tags tags) api.TaskID {
	f.t.Helper()
	id, submission := newID("", ""), api.Submission{Task: hello(), Owner: f.owner}
	submission.Task.Name, submission.Task.Tags = name, tags
	options := startOptions(id, submission)
	options.TypedSearchAttributes = temporal.NewSearchAttributes(options.TypedSearchAttributes.Copy(),
		temporal.NewSearchAttributeKeyKeywordList(api.AttributeTags).ValueSet(tagKeywords(tags)))
	_, err := f.temporal.ExecuteWorkflow(f.t.Context(), options, api.WorkflowTask, submission)
	require.NoError(f.t, err)
	return id
}

func TestARunIsFoundByAnyOfItsTagsWhicheverReleaseStoredIt(t *testing.T) {
	for name, submit := range map[string]func(*fixture, string, tags) api.TaskID{"this": (*fixture).submitAs, "an earlier": (*fixture).submitAsBefore} {
		t.Run(name, func(t *testing.T) {
			f := parallel(t)
			const run, odd = "pQ7rT2mB9xLc", `it's "a" run`
			crowded := tags{"workflow_id": run}
			for i := range 500 {
				crowded[fmt.Sprint(i)] = "x"
			}
			want := []api.TaskID{
				submit(f, "", tags{"run": run}),
				submit(f, "", tags{"root_workflow_id": run, "workflow_id": "sub"}),
				submit(f, "", tags{"crankshaft-task-group": run + "-1767225600-0"}),
				submit(f, "", tags{"crankshaft-task-group": run + "-1767225660-7"}),
				submit(f, "", crowded),
			}
			renamed := submit(f, "", tags{"run": odd, "root_workflow_id": run})
			other := submit(f, "", tags{"crankshaft-task-group": "anotherRun12-1767225600-0"})

			f.awaitList(Filter{}, append(want, renamed, other)...)
			f.awaitList(Filter{Run: run}, want...)
			f.awaitList(Filter{Run: odd}, renamed)
			f.awaitList(Filter{Run: "sub"})
			f.awaitList(Filter{Tags: tags{"run": ""}}, want[0], renamed)
		})
	}
}

func TestARunHoldsEachTaskOnceFromTemporalOrTheArchive(t *testing.T) {
	f, later, folder := archiving(t)
	dropped := f.complete(f.submit(inRun("r")))
	f.store(dropped)
	f.store(f.complete(f.submit(inRun("r"), WithOwner("another"))))
	both, open := later.submit(inRun("r")), later.submit(inRun("r"))
	later.terminate(both)
	later.store(both)
	later.awaitList(Filter{Run: "r"}, both, open)

	records, err := later.RunRecords(t.Context(), "r", f.owner)
	require.NoError(t, err)
	require.Len(t, records, 3)
	assert.Equal(t, []api.TaskID{dropped, both, open}, []api.TaskID{records[0].ID, records[1].ID, records[2].ID})
	assert.Zero(t, records[0].Status.Executors[0].Stdout)

	require.NoError(t, os.RemoveAll(folder))
	report, err := later.RunReport(t.Context(), "r", f.owner)
	require.NoError(t, err)
	assert.Equal(t, 2, report.Tasks)
	assert.Contains(t, report.Warning, "the archive cannot be read")
}

func TestALongQueueIsCountedWithoutReadingEachHistory(t *testing.T) {
	f := parallel(t)
	var all []api.TaskID
	for i := range maxQueuedReads + 3 {
		all = append(all, f.submitAs(fmt.Sprint("a-", i), tags{"run": "r"}))
	}
	f.awaitList(Filter{}, all...)

	report, err := f.RunReport(t.Context(), "r", f.owner)

	require.NoError(t, err)
	require.Len(t, report.Steps, 1)
	assert.Equal(t, len(all), report.Steps[0].Unfinished)
	assert.Equal(t, maxQueuedReads, f.temporal.Calls("DescribeWorkflowExecution"))
}
